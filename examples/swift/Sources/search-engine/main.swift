// Serves a search to `rankproof check exec:...`: one line of JSON in, one line out.
import Foundation
import VectorSearch

/// The one function to change: call your own search here.
func hits(for query: [Double], among items: [Item], k: Int, threshold: Double) throws -> [Scored] {
    let engine = CommandLine.arguments.contains("--faulty") ? faultySearch : search
    let candidates = items.map { Candidate(id: $0.id, vector: $0.vector) }
    return try engine(query, candidates, k, threshold).map { Scored(id: $0.id, score: $0.score) }
}

struct Item: Decodable {
    let id: String
    let vector: [Double]
}

struct Scored: Encodable {
    let id: String
    let score: Double
}

struct Request: Decodable {
    let op: String
    let query: [Double]?
    let candidates: [Item]?
    let k: Int?
    let threshold: Double?
}

struct Greeting: Encodable {
    let `protocol` = 1
    let shape = "function"
    let capabilities = ["threshold"]  // Empty if your search takes none.
}

func reply(to request: Request) throws -> any Encodable {
    guard request.op == "search", let query = request.query, let k = request.k else {
        return Greeting()  // The only other request that a function gets is "hello".
    }
    let items = request.candidates ?? []
    return ["hits": try hits(for: query, among: items, k: k, threshold: request.threshold ?? -1)]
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
