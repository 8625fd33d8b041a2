// swift-tools-version:5.9
import PackageDescription

let package = Package(
    name: "VectorSearch",
    targets: [
        .target(name: "VectorSearch"),
        .executableTarget(name: "search-engine", dependencies: ["VectorSearch"]),
    ]
)
