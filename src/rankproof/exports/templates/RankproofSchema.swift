// The form of the cases, and how they read in a failure's message.

extension Rankproof {
    struct Check: Decodable {
        let id: String
        let kind: String
        let promise: String
        let cases: [Case]
    }

    struct Case: Decodable {
        let dim: Int
        let padding: Int
        let needs: Set<String>
        let optional: Bool
        let steps: [Step]
    }

    struct Step: Decodable, CustomStringConvertible {
        let op: String
        let items: [Entry]?
        let ids: [ID]?
        let query: [Double]?
        let queries: [[Double]]?
        let batchSize: Int?
        let k: Int?
        let threshold: Double?
        let allowed: [ID]?
        let pageSize: Int?
        let firstPage: Int?
        let flaw: String?
        let refusal: String?
        let finite: Bool?
        let answer: Answer?
        let answers: [Answer]?
        let then: [Step]?

        var description: String {
            var parts = [op]
            if let items { parts.append(abridged(items) { "\(String(reflecting: $0.id)) \(text(of: $0.vector))" }) }
            if let ids { parts.append(abridged(ids) { String(reflecting: $0) }) }
            if let query { parts.append(text(of: query)) }
            if let batchSize { parts.append("\(batchSize) queries") }
            if let k { parts.append("k=\(k)") }
            if let threshold { parts.append("threshold=\(threshold)") }
            if let allowed { parts.append("allowed=[\(abridged(allowed) { String(reflecting: $0) })]") }
            if let pageSize { parts.append("in pages of \(pageSize)") }
            if let flaw { parts.append("(\(flaw))") }
            return parts.joined(separator: "  ")
        }
    }

    struct Entry: Decodable {
        let id: ID
        let vector: [Double]
    }

    struct Answer: Decodable {
        let hits: [Expected]
        let fewest: Int
        let nearMisses: [Expected]?
        let tiesById: Bool?
    }

    struct Expected: Decodable {
        let id: ID
        let score: Double?
        let low: Double
        let high: Double
        let optional: Bool?
    }

    static func text(of vector: [Double]) -> String {
        "[\(abridged(vector, most: 12) { "\($0)" })]"
    }

    static func abridged<Element>(
        _ elements: some Collection<Element>, most: Int = 6, _ text: (Element) -> String
    ) -> String {
        let shown = elements.prefix(most).map(text).joined(separator: ", ")
        return elements.count > most ? "\(shown), and \(elements.count - most) more" : shown
    }
}
