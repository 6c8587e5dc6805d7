"""The files of small Rust projects."""

PACKAGE = {"Cargo.toml": '[package]\nname = "lib"\nversion = "1.0.0"\nedition = "2021"\n'}
DOUBLE = "pub fn double(n: i32) -> i32 {{\n    {}\n}}\n"


def case(name, given, expected):
    return f"#[test]\nfn test_{name}() {{\n    assert_eq!(lib::double({given}), {expected});\n}}\n"
