// Reading findings, and following their advice to the letter.

import type { Finding, Findings, Plan } from "./contract.ts";
import { expect, getJson, untilReady } from "./fixtures.ts";
import type { Nomad } from "./nomad.ts";
import { seeThrough } from "./runs.ts";

export async function findings(url: string): Promise<Finding[]> {
  await untilReady(url);
  return (await getJson<Findings>(`${url}/api/v1/findings`)).findings;
}

/** Waits for a finding with these fields. */
export async function found(url: string, wanted: Record<string, unknown>): Promise<Finding> {
  const pattern = expect.objectContaining(wanted) as unknown as { asymmetricMatch: (finding: Finding) => boolean };
  let all: Finding[] = [];
  await expect.poll(async () => (all = await findings(url))).toContainEqual(pattern);
  return all.filter((each) => pattern.asymmetricMatch(each))[0];
}

/** Carries out the plan that a finding links to. */
export async function remedy(url: string, { remedy }: Finding): Promise<void> {
  await untilReady(url);
  const address = url + remedy.links[0].href.replace("/rebalance", "/api/v1/plan");
  const { summary } = await seeThrough(url, await getJson<Plan>(address));
  expect(summary.outcome, summary.answer.detail).toBe("done");
}

export interface Advised {
  Priority: number | null;
  Constraints: object[] | null;
  TaskGroups: { Constraints: object[] | null; Spreads: object[] | null }[];
}

/** What Nomad reads from lines for a job file, which may be a job's, a group's, or stand within a group. */
export function advised(nomad: Nomad, hcl = ""): Promise<Advised> {
  const within = (block: string, lines: string) => block.replace(/}$/, () => `${lines}\n}`);
  const task = 'task "main" {\ndriver = "raw_exec"\n}';
  const group = within(hcl.startsWith("group") ? hcl : `group "main" {\n${hcl.startsWith("job") ? "" : hcl}\n}`, task);
  return nomad.api("jobs/parse", { JobHCL: within(hcl.startsWith("job") ? hcl : 'job "advised" {\n}', group) });
}
