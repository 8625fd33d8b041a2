// The types through which the cases reach your search.

/// One collection. Refuse bad input by throwing. The methods may be synchronous.
protocol RankproofStore {
    mutating func upsert(_ items: [Rankproof.Item]) async throws
    mutating func delete(_ ids: [Rankproof.ID]) async throws
    mutating func search(_ request: Rankproof.Request) async throws -> [Rankproof.Hit]
    /// Only for `Capability.batch`.
    mutating func searchMany(_ queries: [[Double]], k: Int) async throws -> [[Rankproof.Hit]]
}

extension RankproofStore {
    func searchMany(_ queries: [[Double]], k: Int) throws -> [[Rankproof.Hit]] {
        throw Rankproof.Problem("The store declares .batch, but has no searchMany.")
    }
}

enum Rankproof {
    typealias ID = {{ id_type }}
    typealias Item = (id: ID, vector: [Double])
    typealias Hit = (id: ID, score: Double)

    struct Request: Sendable {
        let query: [Double]
        let k: Int
        /// The worst score that is still a hit. Nil means no cut.
        let threshold: Double?
        /// Only these ids may be hits. Nil means all.
        let allowed: [ID]?
        /// How many of the best hits to leave out.
        let offset: Int
    }

    enum Capability: String, Sendable {
        case threshold, delete, batch, filter, paging
    }

    /// `strict` holds the search to every check, and `core` only to those of the kind `result`.
    enum Contract: Sendable {
        case strict, core
    }

    struct Problem: Error, CustomStringConvertible {
        let description: String

        init(_ description: String) {
            self.description = description
        }
    }

    /// A search function as a store: it is handed everything written so far, in that order.
    struct FunctionStore: RankproofStore {
        private let function: (Request, [Item]) async throws -> [Hit]
        private var items: [Item] = []

        init(_ function: @escaping (Request, [Item]) async throws -> [Hit]) {
            self.function = function
        }

        mutating func upsert(_ new: [Item]) {
            delete(new.map(\.id))
            items += new
        }

        mutating func delete(_ ids: [ID]) {
            let gone = Set(ids)
            items.removeAll { gone.contains($0.id) }
        }

        func search(_ request: Request) async throws -> [Hit] {
            try await function(request, items)
        }
    }
}
