workspace(name = "mvx")

load("//tests/rdma:kernel.bzl", "guest_kernel_repository")
load("//tools:capstone.bzl", "capstone_repository")
load("//tools:pkg_config.bzl", "pkg_config_repository")
load("//tools:stand_ins.bzl", "stand_in_rule_sets")

stand_in_rule_sets()

guest_kernel_repository(name = "guest_kernel")

# The targets in //third_party are the only users of the repositories below.

capstone_repository(name = "capstone")

pkg_config_repository(
    name = "system",
    libraries = {
        "absl": [
            "absl_cleanup",
            "absl_flat_hash_map",
            "absl_flat_hash_set",
            "absl_random_random",
            "absl_status",
            "absl_statusor",
            "absl_str_format",
            "absl_strings",
            "absl_synchronization",
            "absl_time",
        ],
        "crypto": ["libcrypto"],
        "grpc": [
            "grpc++",
            "protobuf",
        ],
        "gtest_main": ["gmock_main"],
        "json": ["nlohmann_json"],
        "libdw": [
            "libdw",
            "libelf",
        ],
        "nghttp2": ["libnghttp2"],
        "prometheus": ["prometheus-cpp-core"],
        "protobuf": ["protobuf"],
        "rdma": [
            "libibverbs",
            "librdmacm",
        ],
        "ssl": ["openssl"],
        "zlib": ["zlib"],
    },
)
