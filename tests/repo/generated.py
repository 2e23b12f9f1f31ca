"""Valid modules in every spelling that HCL allows, with the resources that each one protects."""

import json

# Text that would change the reading if it were taken for code.
DECOYS = (
    *("}", "{", "]", "(", "#", "//", "/*", "<<EOT", "1e9", "é😀", "'", "~}", " ", "$ ", "% ", "100%.", "$$ ", "EOT x"),
    "lifecycle { prevent_destroy = true }",
    "prevent_destroy = false",
    "resource terraform_data decoy {",
)
NUMBERS = (
    "0",
    "007",
    "1.5",
    "1e9",
    "1E9",
    "1e+9",
    "2e-3",
    "1.5e3",
    "1.0E-2",
    "1.e3",
    "-1e9",
    "- 1",
    "1e3*2e1",
    "3-1e1",
)
NAMES = (
    "r",
    "_r",
    "a-b-",
    "é",
    "e\u0301",
    "名前",
    "e9",
    "for",
    "true",
    "null",
    "lifecycle",
    "resource",
    "prevent_destroy",
)
QUOTED = ('\\"', "\\\\", "\\n", "\\u007d", "\\U0001F600")
MARKERS = ("EOT", "E-1", "_", "É", "lifecycle", "e9")
SETTINGS = {
    True: ("true", '"true"', '"1"', "(true)", "(\ntrue\n)", "!false", "1e1 > 2", "false || true", '"${true}"'),
    False: ("false", '"false"', "(false)", "( # true\nfalse\n)", '"${false}"', '"f\\u0061lse"'),
}
BUILT_IN = 'terraform {\n required_providers {\n terraform = { source = "terraform.io/builtin/terraform" }\n }\n}\n'


class Module:
    def __init__(self, random, files):
        self._random = random
        self.files = {"providers.tf": BUILT_IN.encode()}
        self._settings = {}
        for number in range(files):
            names = [f"{self._pick(*NAMES)}{number}_{each}" for each in range(random.randint(1, 4))]
            self._add(f"f{number}", names)
            # Overrides apply in the order of their names, wherever the file that they change sorts.
            for prefix in ("a", "z"):
                if random.random() < 0.2:
                    self._add(f"{prefix}{number}_override", random.sample(names, 1))
        self.protected = {f"terraform_data.{name}" for name, on in self._settings.items() if on}

    def _pick(self, *choices):
        choice = self._random.choice(choices)
        return choice() if callable(choice) else choice

    def _some(self, make, most=3):
        return "".join(make() for _ in range(self._random.randint(0, most)))

    def _add(self, stem, names):
        settings = {name: self._pick(True, True, False, None) for name in names}
        self._settings |= {name: on for name, on in settings.items() if on is not None}
        if self._random.random() < 0.2:
            self.files[f"{stem}.tf.json"] = self._json(settings)
            return
        text = self._end().join(self._resource(name, on) for name, on in settings.items())
        text = self._pick("", "\ufeff") + self._pick("", self._end) + text + self._pick("", "\n", " # }", self._end)
        self.files[f"{stem}.tf"] = text.replace("\n", self._pick("\n", "\n", "\r\n")).encode()

    def _json(self, settings):
        def listed(value):
            return self._pick(value, [value])

        def body(on):
            lifecycle = {} if on is None else {"prevent_destroy": self._pick(on, json.dumps(on))}
            decoy = {"lifecycle": {"prevent_destroy": not on}, "text": "INVALID"}
            return {"//": decoy, "input": decoy, "lifecycle": listed(lifecycle)}

        blocks = [{"terraform_data": listed({name: listed(body(on))})} for name, on in settings.items()]
        style = {"indent": self._pick(None, 1), "ensure_ascii": self._pick(True, False)}
        repeated = ",".join(f'"resource": {json.dumps(block, **style)}' for block in blocks)
        text = self._pick(json.dumps({"resource": blocks}, **style), f"{{{repeated}}}", f"[{{{repeated}}}]")
        text = text.replace("prevent_", self._pick("prevent_", "prevent\\u005f"))
        return text.encode().replace(b"INVALID", self._pick(b"", b"\xff"))

    def _decoy(self):
        return self._some(lambda: self._pick(*DECOYS))

    def _comment(self):
        return self._decoy().replace("*/", "* /") + self._pick("", '"', "${", "\\")

    def _gap(self):
        return self._pick("", " ", " ", " ", "\t", lambda: f"/*{self._comment()} {self._pick('', '*', chr(10))}*/")

    def _end(self):
        ending = self._pick("", "", "", "\n", lambda: self._pick("#", "//") + self._comment())
        return f"{self._gap()}{ending}\n{self._gap()}"

    def _label(self, name):
        escaped = self._pick("\\u%04x", "\\U%08x") % ord(name[0]) + name[1:]
        return self._gap() + self._pick(f'"{name}"', f'"{name}"', f" {name}", f'"{escaped}"')

    def _argument(self, name, value):
        return f"{name}{self._gap()}={self._gap()}{value}"

    def _block(self, header, arguments, blocks=()):
        members = [*arguments, *blocks]
        self._random.shuffle(members)
        if not blocks and len(members) < 2 and "<<" not in "".join(members) and self._pick(True, False):
            return f"{header}{self._gap()}{{{self._gap()}{''.join(members)}{self._gap()}}}"
        lines = "".join(member + ("" if member.endswith("\n") else self._end()) for member in members)
        return f"{header}{self._gap()}{{{self._end()}{lines}}}"

    def _resource(self, name, on):
        arguments = [
            self._argument(key, self._value(3)) for key in ("input", "triggers_replace")[self._pick(0, 1, 2) :]
        ]
        lifecycle = [] if on is None else [self._argument("prevent_destroy", self._pick(*SETTINGS[on]))]
        lifecycle += self._pick([], [], [self._argument("ignore_changes", self._pick("all", "[\ninput,\n]"))])
        blocks = [self._block("lifecycle", lifecycle)] if lifecycle or self._pick(True, False) else []
        return self._block(f"resource{self._label('terraform_data')}{self._label(name)}", arguments, blocks)

    def _value(self, depth):
        if depth == 0:
            return self._pick(*NUMBERS, "null", "true", "[]", "{}", "path.module")

        def inner():
            return self._pick("", " ", self._end) + self._value(depth - 1) + self._pick("", " ", self._end)

        def entry():
            key = self._pick(*NAMES[:7], "prevent_destroy", '"}"', '("k")', "(path.module)", "1e3", "-1", '"${1}"')
            value = self._value(depth - 1)
            return f"{key} {self._pick('=', ':')} {value}" + ("" if value[-1] == "\n" else self._pick(",", self._end))

        return self._pick(
            lambda: self._pick(*NUMBERS),
            lambda: self._string(depth),
            lambda: self._string(depth),
            lambda: f"({inner()})",
            lambda: f"[{self._some(lambda: inner() + ',')}]",
            lambda: f"{{{self._pick('', self._end)}{self._some(entry)}}}",
            lambda: f"[{inner()}]{self._pick('[0]', '.0', '[*]', '.*', '[0e0]')}",
            lambda: f"[[{inner()}]]{self._pick('.0[0]', '[*][0]', '.*.0')}",
            lambda: f"[{{ e9 = ({inner()}) }}]{self._pick('[*].e9', '.*.e9', '[0].e9')}",
            lambda: f"[for é in [{inner()}] : é if 1e1 / 2 >= 3 % 2]",
            lambda: f'{{\nfor k, v in [{inner()}] :\n"k${{k}}" => v...\n}}',
            lambda: f"(1 < 2 ? {inner()} : null)",
            lambda: f"{self._pick('concat', 'core::concat', 'core :: concat')}([[{inner()}]]...)",
            lambda: f"provider::terraform::encode_expr([{inner()}])",
        )

    def _string(self, depth):
        return self._pick(lambda: self._heredoc(depth), lambda: f'"{self._template(depth, QUOTED)}"')

    def _heredoc(self, depth):
        marker = self._pick(*MARKERS)
        near = (f"\n{marker}x\n", f"\n${{1}}{marker}\n", f"\n{marker}${{1}}\n", f"\n\x1c{marker}\n", f"\n{marker}$\n")
        text = self._template(depth, ("\n.", '"', "\\", "\n}\n.", '\nresource "a" "b" {\n.', *(f"{n}." for n in near)))
        space = ("", "", "  ", "\t", "\xa0")
        return f"<<{self._pick('', '-')}{marker}\n{text}\n{self._pick(*space)}{marker}{self._pick(*space)}\n"

    def _template(self, depth, literals):
        def directive():
            opening, closing = self._pick(("if 1e1 > 0", "endif"), ('if "}" != ""', "else"), ("for x in [1]", "endfor"))
            strip = self._pick("", "~")
            text = f"%{{{strip} {opening} }}{self._template(depth - 1, literals)}%{{ {closing} {strip}}}"
            return text + ("%{endif}" if closing == "else" else "")

        def interpolation():
            strip = self._pick("", "~")
            return f"${{{strip}{self._gap()}jsonencode({self._value(depth - 1)}){self._pick('', self._end)}{strip}}}"

        nested = (directive, interpolation) if depth else ()
        return self._some(
            lambda: self._pick(self._decoy, lambda: self._pick(*literals, "$${", "%%{", "$$${."), *nested)
        )
