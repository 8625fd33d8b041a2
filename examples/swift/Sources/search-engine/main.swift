// Serves a search to `rankproof check exec:...`: one line of JSON in, one line out.
import Foundation
import VectorSearch

struct Request: Decodable {
    let op: String
    let query: [Double]?
    let candidates: [Candidate]?
    let k: Int?
    let threshold: Double?
}

struct Greeting: Encodable {
    let `protocol` = 1
    let shape = "function"
    let capabilities = ["threshold"]
}

func reply(to request: Request) throws -> any Encodable {
    guard request.op == "search", let query = request.query, let k = request.k else {
        return Greeting()  // The only other request that a function gets is "hello".
    }
    let engine = CommandLine.arguments.contains("--faulty") ? faultySearch : search
    return ["hits": try engine(query, request.candidates ?? [], k, request.threshold ?? -1)]
}

let decoder = JSONDecoder()
decoder.nonConformingFloatDecodingStrategy = .convertFromString(
    positiveInfinity: "Infinity", negativeInfinity: "-Infinity", nan: "NaN")
let encoder = JSONEncoder()
encoder.nonConformingFloatEncodingStrategy = .convertToString(
    positiveInfinity: "Infinity", negativeInfinity: "-Infinity", nan: "NaN")

while let line = readLine() {
    let answer: any Encodable
    do {
        answer = try reply(to: decoder.decode(Request.self, from: Data(line.utf8)))
    } catch {
        answer = ["error": "\(error)"]
    }
    // Unlike `print`, this is not buffered.
    FileHandle.standardOutput.write(try encoder.encode(answer) + [UInt8(ascii: "\n")])
}
