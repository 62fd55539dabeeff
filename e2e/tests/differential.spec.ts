// The evaluator against Nomad's own scheduler. `scripts/bench differential` is the long form.

import { verdicts } from "../differential/anonymized.ts";
import { EXHAUSTED, FILTERED, UNCONSIDERED } from "../differential/compare.ts";
import { MEASURED } from "../differential/edges.ts";
import { FITS } from "../differential/probe.ts";
import { Trial } from "../differential/trial.ts";
import { expect, test } from "../support/fixtures.ts";
import type { AllocStub } from "../support/nomad.ts";
import { proxy } from "../support/proxy.ts";

const TOPICS = [
  FITS,
  ...UNCONSIDERED,
  ...FILTERED,
  ...EXHAUSTED,
  ...MEASURED.flatMap((kind) => [`${kind} short by 0`, `${kind} short by 1`]),
  ...["would_work", "priorities_too_close", "victims_too_small", "cannot_free"].map(
    (outcome) => `preemption: ${outcome}`,
  ),
];

const hide = (field: string) => (body: string) => body.replaceAll(`"${field}":`, '"Hidden":');

/** Each hides from Plimsoll what one rule depends on, so that it answers as if it lacked that rule. */
const BROKEN_RULES: Record<string, (body: string, path: string) => string> = {
  "reserved ports are taken": hide("ReservedHostPorts"),
  "a group is as large as its largest phase": hide("Lifecycle"),
  "the secrets folder counts as memory": hide("SecretsMB"),
  "a device's attributes have units": hide("Unit"),
  "a stopping allocation holds its room": (body, path) => {
    if (!body || !path.startsWith("/v1/allocations")) return body;
    return JSON.stringify((JSON.parse(body) as AllocStub[]).filter((alloc) => alloc.DesiredStatus === "run"));
  },
  "the rules are those of the servers' release": (body) => body.replace(/"build":"[^"]*"/g, '"build":"1.7.7"'),
};

test("every verdict and first reason is Nomad's, and a broken rule is caught", async ({ lab }) => {
  test.setTimeout(480_000);
  const trial = await Trial.prepare(lab, process.env.SEED ?? "ci", { nodes: 50, jobs: 130 });
  const { pairs, disagreements, seen } = await trial.judge(lab);
  console.log(`${pairs} pairs`, seen);
  expect(disagreements).toEqual([]);
  expect(pairs).toBeGreaterThanOrEqual(2000);
  expect(
    TOPICS.filter((topic) => !(seen[topic] >= 20)),
    "seen fewer than 20 times",
  ).toEqual([]);

  const { plain, anonymized } = await verdicts(lab, trial.nomad);
  console.log(`${plain.length} verdicts kept by --anonymize`);
  expect(plain.length).toBeGreaterThanOrEqual(2000);
  expect(plain.filter((line, place) => anonymized[place] !== line)).toEqual([]);

  for (const [rule, rewrite] of Object.entries(BROKEN_RULES)) {
    const NOMAD_ADDR = await proxy(lab, trial.nomad, { rewrite });
    const caught = (await trial.judge(lab, { NOMAD_ADDR })).disagreements.filter((line) => line.includes("Nomad says"));
    console.log(`without “${rule}”: ${caught.length} disagreements`);
    expect(caught, rule).not.toEqual([]);
  }
});
