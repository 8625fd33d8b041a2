// Runs the cases, and judges the answers. No verdict rests on `assert`, so release builds hold too.

import Foundation
import XCTest

extension Rankproof {
    static func run(_ json: String, file: StaticString = #filePath, line: UInt = #line) async throws {
        let decoder = JSONDecoder()
        decoder.keyDecodingStrategy = .convertFromSnakeCase
        decoder.nonConformingFloatDecodingStrategy = .convertFromString(
            positiveInfinity: "Infinity", negativeInfinity: "-Infinity", nan: "NaN")
        let check = try decoder.decode(Check.self, from: Data(json.utf8))

        if let reason = SearchUnderTest.skipped[check.id] { throw XCTSkip(reason) }
        if SearchUnderTest.contract == .core && check.kind == "contract" {
            throw XCTSkip("The core contract leaves this to the engine.")
        }
        let witness = try await firstFailure(in: check)
        if let reason = SearchUnderTest.expectedFailures[check.id] {
            if witness != nil { throw XCTSkip("Failed, as expected: \(reason)") }
            XCTFail("\(check.id) passes now. Take it out of expectedFailures.", file: file, line: line)
        } else if let witness {
            XCTFail("\(check.id) (\(check.kind)): \(check.promise)\n\(witness)", file: file, line: line)
        }
    }

    /// Cases come smallest first, so the first failure is the easiest to read.
    private static func firstFailure(in check: Check) async throws -> String? {
        var offered = Set(SearchUnderTest.capabilities.map(\.rawValue))
        var hasRun = false
        for test in check.cases where test.needs.isSubset(of: offered.union(["function"])) {
            let store: any RankproofStore
            do {
                store = try await SearchUnderTest.makeStore(dimension: test.dim)
            } catch {
                if test.optional { continue }
                return "  No store of dimension \(test.dim) could be made: \(error)"
            }
            if store is FunctionStore { offered.insert("function") }
            guard test.needs.isSubset(of: offered) else { continue }
            hasRun = true
            var trial = Trial(store: store, test: test)
            if let fault = await trial.run(test.steps) { return "  \(fault)\n\(trial.history)" }
        }
        if hasRun { return nil }
        let lacking = check.cases[0].needs.subtracting(offered).sorted().joined(separator: ", ")
        throw XCTSkip("The store lacks: \(lacking).")
    }

    /// One case against one store.
    private struct Trial {
        var store: any RankproofStore
        let test: Case
        var writes: [Step] = []
        var lastSearch: Step?

        var history: String {
            let shown = writes.suffix(5) + [lastSearch].compactMap { $0 }
            let earlier = writes.count > 5 ? "  (\(writes.count - 5) earlier writes)\n" : ""
            let padding = test.padding > 0 ? "\n  (each vector goes on with \(test.padding) zeros)" : ""
            return earlier + shown.map { "  \($0)" }.joined(separator: "\n") + padding
        }

        mutating func run(_ steps: [Step]) async -> String? {
            let takesThreshold = SearchUnderTest.capabilities.contains(.threshold)
            for step in steps where step.threshold == nil || takesThreshold {
                let isWrite = step.k == nil
                if isWrite { writes.append(step) }
                lastSearch = isWrite ? nil : step
                do {
                    if let fault = try await perform(step) { return fault }
                    if step.refusal == "required" { return "Bad input was accepted. It must throw." }
                    if let fault = await run(step.then ?? []) { return fault }
                } catch where step.refusal == nil {
                    if !test.optional { return "Valid input was refused: \(error)" }
                    if isWrite { return nil }
                } catch {}
            }
            return nil
        }

        /// An empty or one-element vector keeps its length, which is the point of it.
        private func padded(_ vector: [Double]) -> [Double] {
            vector + Array(repeating: 0, count: vector.count > 1 ? test.padding : 0)
        }

        private mutating func perform(_ step: Step) async throws -> String? {
            if let items = step.items {
                try await store.upsert(items.map { ($0.id, padded($0.vector)) })
            } else if let ids = step.ids {
                try await store.delete(ids)
            } else if let query = step.query, let k = step.k {
                var hits: [Hit] = []
                let breaks = step.pageSize.map { Array(stride(from: step.firstPage ?? $0, to: k, by: $0)) } ?? []
                for (offset, end) in zip([0] + breaks, breaks + [k]) {
                    hits += try await store.search(
                        Request(
                            query: padded(query), k: end - offset, threshold: step.threshold,
                            allowed: step.allowed, offset: offset))
                }
                if let answer = step.answer { return fault(in: hits, k: k, against: answer) }
                if step.finite == true, let hit = hits.first(where: { !$0.score.isFinite }) {
                    return "A hit has the score \(hit.score)."
                }
            } else if let queries = step.queries, let k = step.k, let answers = step.answers {
                let rows = (0..<(step.batchSize ?? 0)).map { $0 % queries.count }
                let lists = try await store.searchMany(rows.map { padded(queries[$0]) }, k: k)
                guard lists.count == rows.count else { return "\(lists.count) lists came back." }
                for (position, row) in rows.enumerated() {
                    if let fault = fault(in: lists[position], k: k, against: answers[row]) {
                        return "Query \(position + 1), \(text(of: queries[row])). \(fault)"
                    }
                }
            }
            return nil
        }
    }

    private static func fault(in hits: [Hit], k: Int, against answer: Answer) -> String? {
        func report(_ position: Int, _ fault: String) -> String {
            let start = max(0, position - 2)
            let lead = start > 0 ? "from rank \(start + 1): " : ""
            let expected = abridged(answer.hits.dropFirst(start)) {
                "\(String(reflecting: $0.id)) \($0.score ?? .nan)"
            }
            let got = abridged(hits.dropFirst(start)) { "\(String(reflecting: $0.id)) \($0.score)" }
            return "Rank \(position + 1) \(fault).\n  expected  \(lead)\(expected)\n  got       \(lead)\(got)"
        }
        let possible = answer.hits + (answer.nearMisses ?? [])
        var unseen = Dictionary(uniqueKeysWithValues: possible.map { ($0.id, $0) })
        for (position, hit) in hits.enumerated() {
            guard position < k, let expected = unseen.removeValue(forKey: hit.id) else {
                return report(position, "holds an item that should not be there")
            }
            guard expected.low <= hit.score, hit.score <= expected.high else {
                return report(position, "has a wrong score")
            }
            guard position > 0 else { continue }
            let before = hits[position - 1]
            if hit.score {{ ">" if higher_is_better else "<" }} before.score { return report(position, "beats the hit before it") }
            if answer.tiesById == true, hit.score == before.score, hit.id < before.id {
                return report(position, "ties with the hit before it, and has a smaller id")
            }
        }
        if let lost = answer.hits.firstIndex(where: { $0.optional != true && unseen[$0.id] != nil }) {
            return report(lost, "is missing")
        }
        return hits.count < answer.fewest ? report(hits.count, "is missing") : nil
    }
}
