"""What each grammar calls the constructs that matter here. All knowledge of one language is in its table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from freshbench.ecosystems.syntax.parsing import Grammar

COMMENTS = frozenset({"comment", "line_comment", "block_comment", "html_comment"})
STRINGS = frozenset({"interpreted_string_literal", "raw_string_literal", "string_literal", "string", "template_string"})
STRING_TEXTS = frozenset(
    {"interpreted_string_literal_content", "raw_string_literal_content", "string_content", "string_fragment"}
)
NUMBERS = frozenset({"int_literal", "integer_literal", "float_literal", "number"})
CALLS = {"call_expression": "function", "new_expression": "constructor", "macro_invocation": "macro"}
"""With the field that says what is called."""
FUNCTION_VALUES = frozenset({"arrow_function", "function_expression", "generator_function"})
BLOCKS = frozenset({"block", "statement_list", "statement_block", "switch_case", "switch_default", "program"})


@dataclass(frozen=True)
class NodeTypes:
    imports: frozenset[str]
    definitions: Mapping[str, str]
    """The nodes that define a name, each with the noun for it."""
    bindings: Mapping[str, str]
    """The nodes that declare local variables, each with the field that holds the names."""
    statements: frozenset[str]
    """The statements that a mutant may leave out."""
    never: str
    """Keeps a statement from running. Its variables and imports are still used, so the code still compiles."""
    not_mutated: frozenset[str]
    """A change within these nodes does not compile, or does not change behaviour."""
    private: str
    """Matches the start of a declaration, up to the end of its name, if other modules cannot use the name."""
    types_only: frozenset[str] = frozenset()
    """Nodes that are erased before the code runs."""
    wrappers: frozenset[str] = frozenset()
    """Nodes around a definition that hold its first keywords."""
    keywords: Mapping[str, str] = field(default_factory=dict)
    """The keyword of a definition that may stand in a group, which has the keyword only once."""
    not_renamed: frozenset[str] = frozenset()
    """A name directly within these nodes is also a key or an export, so renaming it changes behaviour."""
    is_static: bool = True
    """Whether every name must be declared."""
    unused_is_error: bool = False
    folder_is_module: bool = False
    """Then a private name is private to its folder, and no member of a foreign type can have it."""


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


_GO = NodeTypes(
    imports=_set("import_declaration package_clause"),
    definitions={
        "function_declaration": "function",
        "method_declaration": "method",
        "method_elem": "method",
        "type_spec": "type",
        "type_alias": "type",
        "field_declaration": "field",
        "const_spec": "constant",
        "var_spec": "variable",
    },
    bindings={"short_var_declaration": "left", "range_clause": "left", "var_spec": "name"},
    statements=_set(
        "expression_statement assignment_statement inc_statement dec_statement defer_statement send_statement "
        "break_statement continue_statement"
    ),
    never="if false {{ {} }}",
    not_mutated=_set("array_type field_declaration type_arguments"),
    private=r"(?s).*\b(?!(?:init|main|_)$)[a-z_]\w*",
    keywords={"type_spec": "type", "type_alias": "type", "const_spec": "const", "var_spec": "var"},
    unused_is_error=True,
    folder_is_module=True,
)
_RUST = NodeTypes(
    imports=_set("use_declaration extern_crate_declaration"),
    definitions={
        "function_item": "function",
        "function_signature_item": "function",
        "struct_item": "type",
        "enum_item": "type",
        "union_item": "type",
        "type_item": "type",
        "associated_type": "type",
        "trait_item": "trait",
        "impl_item": "implementation",
        "field_declaration": "field",
        "enum_variant": "variant",
        "const_item": "constant",
        "static_item": "variable",
        "mod_item": "module",
        "macro_definition": "macro",
        "use_declaration": "export",
    },
    bindings={"let_declaration": "pattern"},
    statements=_set("expression_statement"),
    never="if false {{ {} }}",
    not_mutated=_set("array_type type_arguments attribute_item inner_attribute_item token_tree macro_definition"),
    private=r"(?s)(?!pub\b|macro_rules|impl\b|extern\b).*",
)
_JAVASCRIPT = NodeTypes(
    imports=_set("import_statement"),
    definitions={
        "function_declaration": "function",
        "generator_function_declaration": "function",
        "function_signature": "function",
        "class_declaration": "class",
        "abstract_class_declaration": "class",
        "method_definition": "method",
        "method_signature": "method",
        "abstract_method_signature": "method",
        "field_definition": "field",
        "public_field_definition": "field",
        "property_signature": "field",
        "interface_declaration": "type",
        "type_alias_declaration": "type",
        "enum_declaration": "type",
        "enum_assignment": "variant",
        "variable_declarator": "variable",
        "export_specifier": "export",
        "assignment_expression": "property",
        "pair": "property",
        "shorthand_property_identifier": "property",
    },
    bindings={"variable_declarator": "name"},
    statements=_set("expression_statement throw_statement break_statement continue_statement"),
    never="if (false) {{ {} }}",
    not_mutated=_set("decorator export_clause"),
    private=r"(?s)(?:async function|function|abstract|class|const|let|var|private)\b.*"
    r"|(?!export\b).*(?<![\w$])[#_]\w+",
    types_only=_set("type_annotation type_arguments type_parameters interface_declaration type_alias_declaration"),
    wrappers=_set("export_statement lexical_declaration variable_declaration"),
    not_renamed=_set("export_specifier import_specifier pair pair_pattern object object_pattern"),
    is_static=False,
)
NODE_TYPES: dict[Grammar, NodeTypes] = {
    "go": _GO,
    "rust": _RUST,
    "javascript": _JAVASCRIPT,
    "typescript": _JAVASCRIPT,
    "tsx": _JAVASCRIPT,
}
