// Random constraints and node metadata. The values favour cases that Go and Rust parse or compare differently.

import type { Rng } from "../support/rng.ts";

export interface Constraint {
  LTarget: string;
  Operand: string;
  RTarget: string;
}

const words = (text: string) => text.trim().split(/\s+/);

const NUMBERS = [
  ...words(`1 1.0 9 10 -3 +4 007 22.10 22.4 1e3 1000 .5 5. 0x1p4 0x10 0x_1p4 1_000 16 inf -Inf Infinity nan 1e999`),
  ...words(`9223372036854775807 9223372036854775808 9007199254740993 9007199254740992 5.15.0 5.4.0 abc Abc é`),
  " 5",
];
const VERSIONS = words(`1 1.2 1.2.0 1.2.3 1.2.3.4 v1.3 01.02 2.0.0 1.2rc1 1.2-rc2 1.2.0-a 1.2.0-a.1 1.2.0-a.b 1.2.0-1
  1.2.0+ent 1.2.0-beta+ent 1.2.3-x~y 1.10.0 6.8.0-45-generic 0.9`);
const STRICT_VERSIONS = VERSIONS.filter((version) => version !== "1.2rc1");
const NOT_VERSIONS = words("5.14.0-1.el9.x86_64 latest 1..2 1.2- V1.2 99999999999999999999.1");
const TEXTS = [...words(String.raw`web-12 db a.b a{b a{2} aa ٣ é É & - [ ] ^ < ~ _ x86_64 A \ K`), "a b", "a\nb"];
const LISTS = ["a", "a,b", "b, a", " a ,c", "a,,b", "c", "A,b", "a,b,c", ","];
const PATTERNS = words(String.raw`^web-\d+$ \d \w+$ \bb \Qa.b\E a{b a{2} a{,2} [a&&b] [+--b] [~~] [[:alpha:]]8 [[a]
  []a] (?i)É (?i)k \pL \p{Greek} [^\W] ^.$ \< (?s)a.b (?m)^b a|db \x26 \046 (?P<n>a)\z [\d-z] \s`);
const REGEXP_PIECES =
  words(String.raw`a b d é . * + ? ^ $ | ( ) (?: (?i) (?i: (?-i) (?U) (?=a) [ ] [^ - & && ~~ { } {2} {1,} {2,1} {1001}
  \d \D \w \W \s \S \b \B \A \z \Z \Q \E \. \- \_ \< \1 \0 \x61 \x{e9} \pL \PL \pN \p{^Lu} [:alpha:] [:^digit:] [:x:] \\ \n \e`);
const PATTERN_KEYS = ["p0", "p1", "p2", "p3"];

export function randomMeta(rng: Rng): Record<string, string> {
  const pattern = () =>
    rng.chance(0.3) ? rng.pick(PATTERNS) : rng.several(1, 5, () => rng.pick(REGEXP_PIECES)).join("");
  return rng.fields(0.85, {
    number: rng.pick(NUMBERS),
    other: rng.pick(NUMBERS),
    version: rng.pick([...VERSIONS, ...NOT_VERSIONS]),
    text: rng.pick(TEXTS),
    list: rng.pick(LISTS),
    empty: "",
    ...rng.fields(0.7, { row: "1" }),
    rack: rng.pick(["r1", "r2"]),
    net: rng.pick(["default", "public", "none"]),
    ...Object.fromEntries(PATTERN_KEYS.map((key) => [key, pattern()])),
  });
}

export const makeConstraint = (LTarget: string, Operand: string, RTarget = ""): Constraint => ({
  LTarget,
  Operand,
  RTarget,
});

export const ORDER = ["<", "<=", ">", ">="];
export const EQUALITY = ["=", "==", "is", "!=", "not"];

export function randomConstraint(rng: Rng): Constraint {
  const number = () => (rng.chance(0.5) ? "${meta.other}" : rng.pick(NUMBERS));
  const clauses = (operators: string[], versions: string[]) =>
    rng.several(1, 2, () => `${rng.pick(operators)}${rng.pick(["", " "])}${rng.pick(versions)}`).join(", ");
  const anyAttribute = () =>
    rng.pick(words("${meta.empty} ${meta.absent} ${meta.rack} ${node.class} ${attr.cpu.arch}"));
  return rng.pick([
    () => makeConstraint("${meta.number}", rng.pick(ORDER), number()),
    () => makeConstraint(rng.pick(NUMBERS), rng.pick(ORDER), "${meta.number}"),
    () => makeConstraint("${meta.number}", rng.pick(EQUALITY), number()),
    () =>
      makeConstraint(anyAttribute(), rng.pick(EQUALITY), rng.pick([anyAttribute(), "r1", "large", "${node.region}"])),
    () => makeConstraint(anyAttribute(), rng.pick(["is_set", "is_not_set"])),
    () => makeConstraint(rng.pick(["${node.datacenter}", "${node.pool}", "${node.unique.name}"]), rng.pick(ORDER), "e"),
    () => makeConstraint("${meta.version}", "version", clauses([...ORDER, "", "=", "!=", "~>", "~>"], VERSIONS)),
    () => makeConstraint("${meta.version}", "semver", clauses([...ORDER, "", "=", "!="], STRICT_VERSIONS)),
    () =>
      makeConstraint(
        "${meta.list}",
        rng.pick(["set_contains", "set_contains_all", "set_contains_any"]),
        rng.pick(LISTS),
      ),
    () => makeConstraint("${meta.text}", "regexp", rng.pick(PATTERNS)),
    () => makeConstraint("${meta.text}", "regexp", `\${meta.${rng.pick(PATTERN_KEYS)}}`),
  ])();
}
