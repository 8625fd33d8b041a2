// The searches that the tests put through the exported target. SEARCH names one, so one build serves.

import Foundation
import XCTest

@testable import VectorSearch

let variant = ProcessInfo.processInfo.environment["SEARCH"] ?? "sound"

enum SearchUnderTest {
    static let contract: Rankproof.Contract = variant == "input-order-core" ? .core : .strict
    static let capabilities: Set<Rankproof.Capability> =
        variant == "bare" ? [] : variant == "sound" ? [.threshold, .delete] : [.threshold, .delete, .batch, .filter, .paging]
    static let expectedFailures =
        variant == "exclusive-expected" ? ["threshold-is-inclusive": "legacy", "k-zero": "stale"] : [:]
    static let skipped = variant == "traps-skipped" ? ["k-negative": "traps", "k-limits-hits": "traps"] : [:]

    static func makeStore(dimension: Int) async throws -> any RankproofStore {
        switch variant {
        case "sound", "bare", "textbook":
            return Rankproof.FunctionStore { request, items in
                let candidates = items.map { Candidate(id: $0.id, vector: $0.vector) }
                let engine = variant == "textbook" ? faultySearch : search
                return try engine(request.query, candidates, request.k, request.threshold ?? -1)
                    .map { ($0.id, $0.score) }
            }
        default:
            return FloatStore(dimension: dimension)
        }
    }
}

/// An actor in Float, with every capability. It is sound unless `variant` names one of its faults.
actor FloatStore: RankproofStore {
    private let dimension: Int
    private var rows: [String: (unit: [Float], arrival: Int)] = [:]
    private var searches = 0

    init(dimension: Int) { self.dimension = dimension }

    private func unit(_ vector: [Double]) throws -> [Float] {
        let values = vector.map { Float($0) }
        let largest = values.reduce(0) { max($0, abs($1)) }
        if variant == "asserts" {
            assert(values.allSatisfy(\.isFinite))
        } else if !values.allSatisfy(\.isFinite) {
            throw Rankproof.Problem("not finite")
        }
        guard values.count == dimension, dimension <= 16_384, largest > 0 else {
            throw Rankproof.Problem("bad vector")
        }
        let scaled = values.map { $0 / largest }
        let length = scaled.reduce(0) { $0 + $1 * $1 }.squareRoot()
        return scaled.map { $0 / length }
    }

    func upsert(_ items: [Rankproof.Item]) throws {
        for item in items where variant != "stale" || rows[item.id] == nil {
            guard !item.id.isEmpty else { throw Rankproof.Problem("empty id") }
            rows[item.id] = (try unit(item.vector), rows.count)
        }
    }

    func delete(_ ids: [String]) {
        for id in ids { rows[id] = nil }
    }

    func search(_ request: Rankproof.Request) throws -> [Rankproof.Hit] {
        let cut = request.threshold ?? -1
        guard request.k >= 0 || variant.hasPrefix("traps"), abs(cut) <= 1 else {
            throw Rankproof.Problem("bad request")
        }
        let query = try unit(request.query)
        let allowed = request.allowed.map(Set.init)
        let used = variant == "drops-remainder" ? dimension / 4 * 4 : dimension
        var hits: [Rankproof.Hit] = []
        for (id, row) in rows where variant == "filters-late" || allowed?.contains(id) != false {
            let product = (0..<used).reduce(Float(0)) { $0 + query[$1] * row.unit[$1] }
            let score = Double(min(1, max(-1, product)))
            if variant.hasPrefix("exclusive") ? score > cut : score >= cut { hits.append((id, score)) }
        }
        searches += 1
        let gap = variant == "tolerant" ? 1e-6 : 0
        hits.sort { abs($0.score - $1.score) > gap ? $0.score > $1.score : precedes($0.id, $1.id) }
        let page = hits.dropFirst(request.offset).prefix(request.k)
        return page.filter { allowed?.contains($0.id) != false }
    }

    private func precedes(_ left: String, _ right: String) -> Bool {
        switch variant {
        case "input-order-core": rows[left]!.arrival < rows[right]!.arrival
        case "finder-order": left.compare(right, options: .numeric) == .orderedAscending
        case "unstable-pages": searches % 2 == 0 ? left < right : left > right
        default: left < right
        }
    }

    func searchMany(_ queries: [[Double]], k: Int) throws -> [[Rankproof.Hit]] {
        try queries.prefix(variant == "short-batch" ? 4096 : .max).map {
            try search(.init(query: $0, k: k, threshold: nil, allowed: nil, offset: 0))
        }
    }
}

final class AuditTests: XCTestCase {
    func testWriteAuditFiles() async throws {
        func vector(_ seed: Int) -> [Double] { (1...16).map { sin(Double(seed * $0 * $0)) } }
        let corpus: [Rankproof.Item] = (1...200).map { ("doc \"é\"/\($0)", vector($0)) }
        let queries: [Rankproof.Item] = (1...20).map { ("q\($0)", vector(1000 + $0)) }
        let store = FloatStore(dimension: 16)
        try await store.upsert(variant == "stale" ? Array(corpus.dropLast(50)) : corpus)
        try await writeRankproofAuditFiles(corpus: corpus, queries: queries) { query in
            try await store.search(.init(query: query, k: 10, threshold: nil, allowed: nil, offset: 0))
        }
    }
}
