// Reads a cluster's placement results from a plain snapshot and from an anonymized one, for comparison.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Lab, expect } from "../support/fixtures.ts";
import type { Nomad } from "../support/nomad.ts";
import { FitClient } from "./fit-client.ts";

interface Snapshot {
  jobs: { job: string; stopped: boolean }[];
  nodes: { id: string }[];
}

/** Returns one line for each group and node, in the snapshot's order, from both snapshots. */
export async function placementResults(lab: Lab, nomad: Nomad): Promise<{ plain: string[]; anonymized: string[] }> {
  const plain = (await lab.run(["snapshot"], nomad.env)).stdout;
  const anonymized = (await lab.run(["snapshot", "--anonymize", "--snapshot", "-"], {}, plain)).stdout;
  expect(anonymized).not.toContain((JSON.parse(plain) as Snapshot).nodes[0].id);
  const read = async (text: string) => {
    const PLIMSOLL_SNAPSHOT = join(lab.dir, "snapshot.json");
    const { jobs, nodes } = JSON.parse(text) as Snapshot;
    writeFileSync(PLIMSOLL_SNAPSHOT, text);
    const client = await FitClient.start(lab, { PLIMSOLL_SNAPSHOT });
    const lines: string[] = [];
    for (const [number, { job }] of jobs.filter(({ stopped }) => !stopped).entries()) {
      for (const group of (await client.fit(job)).groups) {
        for (const [index, { id }] of nodes.entries()) {
          const reasons = group.nodes
            .find((node) => node.id === id)
            ?.reasons.map(({ kind, short }) => `${kind} ${short}`);
          lines.push(`job ${number} on node ${index}: ${reasons?.join()}`);
        }
      }
    }
    await client.close();
    return lines;
  };
  return { plain: await read(plain), anonymized: await read(anonymized) };
}
