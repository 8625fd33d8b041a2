public struct Candidate {
    public let id: String
    public let vector: [Double]

    public init(id: String, vector: [Double]) {
        self.id = id
        self.vector = vector
    }
}

public struct Hit {
    public let id: String
    public let score: Double
}

public enum SearchError: Error {
    case negativeK, invalidThreshold, invalidID, wrongDimension, notFinite, zeroVector
}

/// The `k` candidates nearest to `query` by cosine, best first, with equal scores in id order.
public func search(
    _ query: [Double], in candidates: [Candidate], k: Int, threshold: Double = -1
) throws -> [Hit] {
    // Errors are thrown: `assert` vanishes from release builds, and `precondition` ends the app.
    guard k >= 0 else { throw SearchError.negativeK }
    guard (-1...1).contains(threshold) else { throw SearchError.invalidThreshold }
    let direction = try unit(query)

    var ids = Set<String>()
    var hits: [Hit] = []
    for candidate in candidates {
        guard !candidate.id.isEmpty, ids.insert(candidate.id).inserted else {
            throw SearchError.invalidID
        }
        guard candidate.vector.count == query.count else { throw SearchError.wrongDimension }
        let product = zip(direction, try unit(candidate.vector)).reduce(0) { $0 + $1.0 * $1.1 }
        let score = min(1, max(-1, product))
        if score >= threshold { hits.append(Hit(id: candidate.id, score: score)) }
    }
    hits.sort { $0.score == $1.score ? $0.id < $1.id : $0.score > $1.score }
    return Array(hits.prefix(k))
}

private func unit(_ vector: [Double]) throws -> [Double] {
    guard (1...16_384).contains(vector.count) else { throw SearchError.wrongDimension }
    guard vector.allSatisfy(\.isFinite) else { throw SearchError.notFinite }
    // Dividing by the largest element first keeps the squares from overflowing or vanishing.
    let largest = vector.reduce(0) { max($0, abs($1)) }
    guard largest > 0 else { throw SearchError.zeroVector }
    let scaled = vector.map { $0 / largest }
    let length = scaled.reduce(0) { $0 + $1 * $1 }.squareRoot()
    return scaled.map { $0 / length }
}
