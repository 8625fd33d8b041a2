// Connect your search here. This file is yours: `rankproof export` never replaces it.

// @testable import YourModule

enum SearchUnderTest {
    static let contract = Rankproof.Contract.strict

    /// Checks that need any other capability are skipped. `FunctionStore` does the deleting itself.
    static let capabilities: Set<Rankproof.Capability> = [.threshold, .delete]

    /// Check ids, each with a reason. These still run, and fail once they pass.
    static let expectedFailures: [String: String] = [:]

    /// Likewise, but never run: for input on which your search traps.
    static let skipped: [String: String] = [:]

    /// A new, empty store: your own `RankproofStore`, or a search function wrapped like this.
    static func makeStore(dimension: Int) async throws -> any RankproofStore {
        Rankproof.FunctionStore { request, items in
            // Call your search with request.query, request.k, request.threshold and items, and
            // return its hits as (id, score) pairs.
            throw Rankproof.Problem("No search is connected yet. Edit SearchUnderTest.swift.")
        }
    }
}
