// Constraints, and node values for them to meet. Both lean towards where Go and Rust differ.

import type { Dice } from "./dice.ts";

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
const PIECES =
  words(String.raw`a b d é . * + ? ^ $ | ( ) (?: (?i) (?i: (?-i) (?U) (?=a) [ ] [^ - & && ~~ { } {2} {1,} {2,1} {1001}
  \d \D \w \W \s \S \b \B \A \z \Z \Q \E \. \- \_ \< \1 \0 \x61 \x{e9} \pL \PL \pN \p{^Lu} [:alpha:] [:^digit:] [:x:] \\ \n \e`);
const PATTERN_KEYS = ["p0", "p1", "p2", "p3"];

export function meta(dice: Dice): Record<string, string> {
  const pattern = () => (dice.chance(0.3) ? dice.pick(PATTERNS) : dice.several(1, 5, () => dice.pick(PIECES)).join(""));
  return dice.fields(0.85, {
    number: dice.pick(NUMBERS),
    other: dice.pick(NUMBERS),
    version: dice.pick([...VERSIONS, ...NOT_VERSIONS]),
    text: dice.pick(TEXTS),
    list: dice.pick(LISTS),
    empty: "",
    ...dice.fields(0.7, { row: "1" }),
    rack: dice.pick(["r1", "r2"]),
    net: dice.pick(["default", "public", "none"]),
    ...Object.fromEntries(PATTERN_KEYS.map((key) => [key, pattern()])),
  });
}

export const rule = (LTarget: string, Operand: string, RTarget = ""): Constraint => ({ LTarget, Operand, RTarget });

export const ORDER = ["<", "<=", ">", ">="];
export const EQUALITY = ["=", "==", "is", "!=", "not"];

export function constraint(dice: Dice): Constraint {
  const number = () => (dice.chance(0.5) ? "${meta.other}" : dice.pick(NUMBERS));
  const clauses = (signs: string[], versions: string[]) =>
    dice.several(1, 2, () => `${dice.pick(signs)}${dice.pick(["", " "])}${dice.pick(versions)}`).join(", ");
  const anything = () => dice.pick(words("${meta.empty} ${meta.absent} ${meta.rack} ${node.class} ${attr.cpu.arch}"));
  return dice.pick([
    () => rule("${meta.number}", dice.pick(ORDER), number()),
    () => rule(dice.pick(NUMBERS), dice.pick(ORDER), "${meta.number}"),
    () => rule("${meta.number}", dice.pick(EQUALITY), number()),
    () => rule(anything(), dice.pick(EQUALITY), dice.pick([anything(), "r1", "large", "${node.region}"])),
    () => rule(anything(), dice.pick(["is_set", "is_not_set"])),
    () => rule(dice.pick(["${node.datacenter}", "${node.pool}", "${node.unique.name}"]), dice.pick(ORDER), "e"),
    () => rule("${meta.version}", "version", clauses([...ORDER, "", "=", "!=", "~>", "~>"], VERSIONS)),
    () => rule("${meta.version}", "semver", clauses([...ORDER, "", "=", "!="], STRICT_VERSIONS)),
    () => rule("${meta.list}", dice.pick(["set_contains", "set_contains_all", "set_contains_any"]), dice.pick(LISTS)),
    () => rule("${meta.text}", "regexp", dice.pick(PATTERNS)),
    () => rule("${meta.text}", "regexp", `\${meta.${dice.pick(PATTERN_KEYS)}}`),
  ])();
}
