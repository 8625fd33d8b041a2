/// The search as it is often first written. It looks right on everyday data, and has four faults.
public func faultySearch(
    _ query: [Double], in candidates: [Candidate], k: Int, threshold: Double = -1
) -> [Hit] {
    func dot(_ left: [Double], _ right: [Double]) -> Double {
        zip(left, right).reduce(0) { $0 + $1.0 * $1.1 }  // 1. Nothing is validated.
    }
    let hits = candidates.map { candidate in
        let lengths = (dot(query, query) * dot(candidate.vector, candidate.vector)).squareRoot()
        // 2. The squares can overflow, and 3. the epsilon swamps short vectors.
        return Hit(id: candidate.id, score: dot(query, candidate.vector) / (lengths + 1e-12))
    }
    // 4. Equal scores stay in input order.
    let ranked = hits.filter { $0.score >= threshold }.sorted { $0.score > $1.score }
    return Array(ranked.prefix(max(k, 0)))
}
