// Records what your search returns on your own data, for `rankproof audit --results`.

import Foundation
import XCTest

extension XCTestCase {
    /// Writes corpus.jsonl, queries.jsonl and results.jsonl, and returns their folder: the one that
    /// RANKPROOF_OUTPUT names, or else a new temporary one. Xcode also keeps them as attachments.
    @discardableResult
    func writeRankproofAuditFiles(
        corpus: [Rankproof.Item], queries: [Rankproof.Item],
        search: ([Double]) async throws -> [Rankproof.Hit]
    ) async throws -> URL {
        var results: [Row] = []
        for query in queries {
            results += try await search(query.vector).map { Row(queryId: query.id, id: $0.id, score: $0.score) }
        }
        let folder =
            ProcessInfo.processInfo.environment["RANKPROOF_OUTPUT"].map { URL(fileURLWithPath: $0) }
            ?? FileManager.default.temporaryDirectory.appendingPathComponent("rankproof-\(UUID())")
        try FileManager.default.createDirectory(at: folder, withIntermediateDirectories: true)

        let encoder = JSONEncoder()
        encoder.keyEncodingStrategy = .convertToSnakeCase
        encoder.nonConformingFloatEncodingStrategy = .convertToString(
            positiveInfinity: "Infinity", negativeInfinity: "-Infinity", nan: "NaN")
        let files = [
            ("corpus.jsonl", corpus.map { Row(id: $0.id, vector: $0.vector) }),
            ("queries.jsonl", queries.map { Row(id: $0.id, vector: $0.vector) }),
            ("results.jsonl", results),
        ]
        for (name, rows) in files {
            var lines = Data()
            for row in rows { lines += try encoder.encode(row) + [UInt8(ascii: "\n")] }
            let url = folder.appendingPathComponent(name)
            try lines.write(to: url, options: .atomic)
            #if canImport(Darwin)
                let attachment = XCTAttachment(contentsOfFile: url)
                attachment.lifetime = .keepAlways
                add(attachment)
            #endif
        }
        print("rankproof: the files to audit are in \(folder.path)")
        return folder
    }
}

private struct Row: Encodable {
    var queryId: Rankproof.ID?
    var id: Rankproof.ID
    var vector: [Double]?
    var score: Double?
}
