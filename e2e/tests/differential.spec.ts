// Compares the placement check with Nomad's own scheduler. `scripts/bench differential` runs a longer version.

import { placementResults } from "../differential/anonymized.ts";
import { MEASURED_KINDS } from "../differential/boundaries.ts";
import { EXHAUSTED_KINDS, FILTERED_KINDS, NOT_CONSIDERED_KINDS } from "../differential/compare.ts";
import { FitHarness } from "../differential/harness.ts";
import { FITS } from "../differential/probe.ts";
import { expect, test } from "../support/fixtures.ts";
import type { AllocStub } from "../support/nomad.ts";
import { startProxy } from "../support/proxy.ts";

const RULES_TO_EXERCISE = [
  FITS,
  ...NOT_CONSIDERED_KINDS,
  ...FILTERED_KINDS,
  ...EXHAUSTED_KINDS,
  ...MEASURED_KINDS.flatMap((kind) => [`${kind} short by 0`, `${kind} short by 1`]),
  ...["would_work", "priorities_too_close", "victims_too_small", "cannot_free"].map(
    (outcome) => `preemption: ${outcome}`,
  ),
];

const hide = (field: string) => (body: string) => body.replaceAll(`"${field}":`, '"Hidden":');

/** Each entry hides the data for one rule from Plimsoll, so that it answers as if it did not have that rule. */
const BROKEN_RULES: Record<string, (body: string, path: string) => string> = {
  "reserved ports are taken": hide("ReservedHostPorts"),
  "a group is as large as its largest phase": hide("Lifecycle"),
  "the secrets folder counts as memory": hide("SecretsMB"),
  "a device's attributes have units": hide("Unit"),
  "a stopping allocation holds its resources": (body, path) => {
    if (!body || !path.startsWith("/v1/allocations")) return body;
    return JSON.stringify((JSON.parse(body) as AllocStub[]).filter((alloc) => alloc.DesiredStatus === "run"));
  },
  "the rules are those of the servers' release": (body) => body.replace(/"build":"[^"]*"/g, '"build":"1.7.7"'),
};

test("every result and first reason matches Nomad's, and the comparison detects a broken rule", async ({ lab }) => {
  test.setTimeout(480_000);
  const harness = await FitHarness.prepare(lab, process.env.SEED ?? "ci", { nodes: 50, jobs: 130 });
  const { pairs, disagreements, ruleCounts } = await harness.compareAll(lab);
  console.log(`${pairs} pairs`, ruleCounts);
  expect(disagreements).toEqual([]);
  expect(pairs).toBeGreaterThanOrEqual(2000);
  expect(
    RULES_TO_EXERCISE.filter((rule) => !(ruleCounts[rule] >= 20)),
    "seen fewer than 20 times",
  ).toEqual([]);

  const { plain, anonymized } = await placementResults(lab, harness.nomad);
  console.log(`${plain.length} results unchanged by --anonymize`);
  expect(plain.length).toBeGreaterThanOrEqual(2000);
  expect(plain.filter((line, index) => anonymized[index] !== line)).toEqual([]);

  for (const [rule, rewrite] of Object.entries(BROKEN_RULES)) {
    const NOMAD_ADDR = await startProxy(lab, harness.nomad, { rewrite });
    const caught = (await harness.compareAll(lab, { NOMAD_ADDR })).disagreements.filter((line) =>
      line.includes("Nomad says"),
    );
    console.log(`without “${rule}”: ${caught.length} disagreements`);
    expect(caught, rule).not.toEqual([]);
  }
});
