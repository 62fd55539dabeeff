// A random cluster's verdicts, against those of its anonymized snapshot.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Lab, expect } from "../support/fixtures.ts";
import type { Nomad } from "../support/nomad.ts";
import { Answers } from "./answers.ts";

interface Snapshot {
  jobs: { job: string; stopped: boolean }[];
  nodes: { id: string }[];
}

/** One line for each group and node, in the snapshot's own order. */
export async function verdicts(lab: Lab, nomad: Nomad): Promise<{ plain: string[]; anonymized: string[] }> {
  const plain = (await lab.run(["snapshot"], nomad.env)).stdout;
  const anonymized = (await lab.run(["snapshot", "--anonymize", "--snapshot", "-"], {}, plain)).stdout;
  expect(anonymized).not.toContain((JSON.parse(plain) as Snapshot).nodes[0].id);
  const read = async (text: string) => {
    const [PLIMSOLL_SNAPSHOT, { jobs, nodes }] = [join(lab.dir, "snapshot.json"), JSON.parse(text) as Snapshot];
    writeFileSync(PLIMSOLL_SNAPSHOT, text);
    const [answers, lines] = [await Answers.of(lab, { PLIMSOLL_SNAPSHOT }), [] as string[]];
    for (const [number, { job }] of jobs.filter(({ stopped }) => !stopped).entries()) {
      for (const group of (await answers.fit(job)).groups) {
        for (const [place, { id }] of nodes.entries()) {
          const reasons = group.nodes
            .find((node) => node.id === id)
            ?.reasons.map(({ kind, short }) => `${kind} ${short}`);
          lines.push(`job ${number} on node ${place}: ${reasons?.join()}`);
        }
      }
    }
    await answers.close();
    return lines;
  };
  return { plain: await read(plain), anonymized: await read(anonymized) };
}
