// Helpers to read findings, and to follow their advice exactly as it is written.

import type { Finding, Findings, Plan } from "./api-types.ts";
import { expect, getJson, waitUntilReady } from "./fixtures.ts";
import type { Nomad } from "./nomad.ts";
import { runToEnd } from "./runs.ts";

export async function getFindings(url: string): Promise<Finding[]> {
  await waitUntilReady(url);
  return (await getJson<Findings>(`${url}/api/v1/findings`)).findings;
}

/** Waits for a finding with these fields. */
export async function waitForFinding(url: string, fields: Record<string, unknown>): Promise<Finding> {
  const pattern = expect.objectContaining(fields) as unknown as { asymmetricMatch: (finding: Finding) => boolean };
  let all: Finding[] = [];
  await expect.poll(async () => (all = await getFindings(url))).toContainEqual(pattern);
  return all.filter((each) => pattern.asymmetricMatch(each))[0];
}

/** Applies the plan that a finding links to, and expects the run to finish. */
export async function applyRemedy(url: string, { remedy }: Finding): Promise<void> {
  await waitUntilReady(url);
  const address = url + remedy.links[0].href.replace("/rebalance", "/api/v1/plan");
  const { summary } = await runToEnd(url, await getJson<Plan>(address));
  expect(summary.outcome, summary.answer.detail).toBe("done");
}

export interface ParsedJob {
  Priority: number | null;
  Constraints: object[] | null;
  TaskGroups: { Constraints: object[] | null; Spreads: object[] | null }[];
}

/** Has Nomad parse a piece of HCL from a finding. The piece is a `job` block, a `group` block or a group's contents. */
export function parseAdvisedHcl(nomad: Nomad, hcl = ""): Promise<ParsedJob> {
  const appendToBlock = (block: string, lines: string) => block.replace(/}$/, () => `${lines}\n}`);
  const task = 'task "main" {\ndriver = "raw_exec"\n}';
  const group = appendToBlock(
    hcl.startsWith("group") ? hcl : `group "main" {\n${hcl.startsWith("job") ? "" : hcl}\n}`,
    task,
  );
  return nomad.api("jobs/parse", { JobHCL: appendToBlock(hcl.startsWith("job") ? hcl : 'job "advised" {\n}', group) });
}
