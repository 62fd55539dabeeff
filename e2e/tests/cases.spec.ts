// Builds each cluster in `e2e/cases` on a real Nomad, and compares `plimsoll check` with the expected coverage.

import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Coverage, JobCoverage } from "../support/api-types.ts";
import { expect, test } from "../support/fixtures.ts";
import { ROOT } from "../support/process.ts";

interface Verdict {
  state: string;
  reasons: string[];
  short?: Record<string, number>;
}

interface Case {
  expect: { namespace: string; job: string; covered: number; expected: number; nodes: Record<string, Verdict> }[];
}

const CASES = join(ROOT, "e2e/cases");

function normalize({ state, reasons, short }: Verdict): Verdict {
  return { state, reasons: reasons.toSorted(), short: short ?? {} };
}

function toVerdict({ state, reasons }: JobCoverage["nodes"][number]): Verdict {
  const short = reasons.flatMap((reason) => (reason.short === undefined ? [] : [[reason.kind, reason.short] as const]));
  return {
    state,
    reasons: [...new Set(reasons.map((reason) => reason.kind))].sort(),
    short: Object.fromEntries(short),
  };
}

for (const file of readdirSync(CASES).filter((name) => name.endsWith(".json"))) {
  test(`check reports the expected coverage for ${file}`, async ({ lab }) => {
    const nomad = await lab.startCase(join(CASES, file));
    const live = await lab.run(["check", "--json"], nomad.env);
    const { jobs } = JSON.parse(live.stdout) as Coverage;

    for (const entry of (JSON.parse(readFileSync(join(CASES, file), "utf8")) as Case).expect) {
      const job = jobs.find((each) => each.namespace === entry.namespace && each.job === entry.job);
      const verdicts = Object.entries(entry.nodes).map(([name, verdict]) => [name, normalize(verdict)] as const);
      const uncovered = job?.nodes
        .filter((node) => node.state !== "covered")
        .map((node) => [node.name, toVerdict(node)] as const);
      expect(Object.fromEntries(uncovered ?? []), entry.job).toEqual(Object.fromEntries(verdicts));
      expect(job?.covered, entry.job).toEqual(entry.covered);
      expect(job?.expected, entry.job).toEqual(entry.expected);
    }

    const snapshot = await lab.run(["snapshot"], nomad.env);
    const replayed = await lab.run(["check", "--json", "--snapshot", "-"], {}, snapshot.stdout);
    expect(replayed, "a snapshot gives the same result").toEqual(live);

    const anonymized = await lab.run(["snapshot", "--anonymize", "--snapshot", "-"], {}, snapshot.stdout);
    const renamed = await lab.run(["check", "--json", "--snapshot", "-"], {}, anonymized.stdout);
    const withoutNames = (text: string) =>
      (JSON.parse(text) as Coverage).jobs.map(({ covered, expected, nodes }) => [
        covered,
        expected,
        nodes.map(toVerdict),
      ]);
    expect(renamed.code, "an anonymized snapshot gives the same result").toEqual(live.code);
    expect(withoutNames(renamed.stdout), "an anonymized snapshot gives the same result").toEqual(
      withoutNames(live.stdout),
    );
    const names = jobs.flatMap(({ job, nodes }) => [job, ...nodes.map(({ id }) => id)]);
    expect(
      names.filter(
        (name) => anonymized.stdout.includes(`"job": "${name}"`) || anonymized.stdout.includes(`"id": "${name}"`),
      ),
    ).toEqual([]);
  });
}
