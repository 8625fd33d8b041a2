// One test for each check, under the {{ metric }} metric.

import XCTest

final class RankproofTests: XCTestCase {
{% for check in checks %}
    /// {{ check.id }} ({{ check.kind }}): {{ check.promise }}
    func test{{ check.id | camel }}() async throws {
        try await Rankproof.run(RankproofCases.of{{ check.id | camel }})
    }
{{ "\n" if not loop.last }}{% endfor %}
}
