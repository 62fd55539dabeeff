// Each coverage case, staged on a real Nomad and read with `plimsoll check`.

import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Coverage, JobCoverage } from "../support/contract.ts";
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

function expected({ state, reasons, short }: Verdict): Verdict {
  return { state, reasons: reasons.toSorted(), short: short ?? {} };
}

function found({ state, reasons }: JobCoverage["nodes"][number]): Verdict {
  const short = reasons.flatMap((reason) => (reason.short === undefined ? [] : [[reason.kind, reason.short] as const]));
  return {
    state,
    reasons: [...new Set(reasons.map((reason) => reason.kind))].sort(),
    short: Object.fromEntries(short),
  };
}

for (const file of readdirSync(CASES).filter((name) => name.endsWith(".json"))) {
  test(file, async ({ lab }) => {
    const nomad = await lab.stage(join(CASES, file));
    const live = await lab.run(["check", "--json"], nomad.env);
    const { jobs } = JSON.parse(live.stdout) as Coverage;

    for (const entry of (JSON.parse(readFileSync(join(CASES, file), "utf8")) as Case).expect) {
      const job = jobs.find((each) => each.namespace === entry.namespace && each.job === entry.job);
      const verdicts = Object.entries(entry.nodes).map(([name, verdict]) => [name, expected(verdict)] as const);
      const uncovered = job?.nodes
        .filter((node) => node.state !== "covered")
        .map((node) => [node.name, found(node)] as const);
      expect(Object.fromEntries(uncovered ?? []), entry.job).toEqual(Object.fromEntries(verdicts));
      expect([job?.covered, job?.expected], entry.job).toEqual([entry.covered, entry.expected]);
    }

    const snapshot = await lab.run(["snapshot"], nomad.env);
    const replayed = await lab.run(["check", "--json", "--snapshot", "-"], {}, snapshot.stdout);
    expect(replayed, "a snapshot gives the same answer").toEqual(live);

    const anonymized = await lab.run(["snapshot", "--anonymize", "--snapshot", "-"], {}, snapshot.stdout);
    const renamed = await lab.run(["check", "--json", "--snapshot", "-"], {}, anonymized.stdout);
    const nameless = (text: string) =>
      (JSON.parse(text) as Coverage).jobs.map(({ covered, expected, nodes }) => [covered, expected, nodes.map(found)]);
    expect([renamed.code, nameless(renamed.stdout)], "and so does one with other names").toEqual([
      live.code,
      nameless(live.stdout),
    ]);
    const names = jobs.flatMap(({ job, nodes }) => [job, ...nodes.map(({ id }) => id)]);
    expect(
      names.filter(
        (name) => anonymized.stdout.includes(`"job": "${name}"`) || anonymized.stdout.includes(`"id": "${name}"`),
      ),
    ).toEqual([]);
  });
}
