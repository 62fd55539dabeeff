// Drains six real client agents one after the other, and then rebalances the cluster from the browser.

import type { Page } from "@playwright/test";
import { getFindings } from "../support/findings.ts";
import { type Lab, expect } from "../support/fixtures.ts";
import { type AllocStub, type Nomad, service } from "../support/nomad.ts";
import { headline, plannedMoves, signIn } from "../support/pages.ts";
import type { Env } from "../support/process.ts";

const NODES = [1, 2, 3, 4, 5, 6].map((number) => `node-0${number}`);
const JOBS = ["api", "cache", "mail", "queue", "search", "web"];
const GROUP_COUNT = 4;

export interface RebalanceResult {
  /** The number of allocations on each node. */
  before: number[];
  after: number[];
  stops: number;
  /** The largest number of groups that were below their count at the same time. */
  maxGroupsBelowCount: number;
}

async function allocsPerNode(nomad: Nomad): Promise<number[]> {
  const hosts = (await Promise.all(JOBS.map((job) => nomad.healthyNodes(job)))).flat();
  return NODES.map((node) => hosts.filter((host) => host === node).length);
}

/** Records each group's number of healthy allocations whenever an allocation changes, until `signal` aborts. */
async function watchHealth(nomad: Nomad, signal: AbortSignal): Promise<number[][]> {
  const healthSamples: number[][] = [];
  for (let index = "0"; !signal.aborted;) {
    const response = await fetch(`${nomad.address}/v1/allocations?task_states=false&wait=1s&index=${index}`);
    index = response.headers.get("X-Nomad-Index") ?? index;
    const healthy = ((await response.json()) as AllocStub[]).filter(
      (alloc) => alloc.DesiredStatus === "run" && alloc.ClientStatus === "running" && alloc.DeploymentStatus?.Healthy,
    );
    healthSamples.push(JOBS.map((job) => healthy.filter((alloc) => alloc.JobID === job).length));
  }
  return healthSamples;
}

export async function rollingDrain(lab: Lab, page: Page, settings: Env, paceLabel: string): Promise<RebalanceResult> {
  const nomad = await lab.startNomad(NODES.length, settings);
  const task = { Resources: { CPU: 450, MemoryMB: 480 } };
  await Promise.all(JOBS.map((job) => nomad.deploy(service(job, GROUP_COUNT, 0, { task }), GROUP_COUNT)));
  for (const [index, name] of NODES.entries()) {
    await nomad.drain(name);
    const isOver = async () => {
      const now = await allocsPerNode(nomad);
      const nodes = await nomad.nodes();
      const allHealthy = now.reduce((sum, count) => sum + count) === JOBS.length * GROUP_COUNT;
      return now[index] === 0 && allHealthy && nodes.every((node) => !node.Drain);
    };
    await expect.poll(isOver, { timeout: 120_000, intervals: [200] }).toBe(true);
    await nomad.setEligibility(name, "eligible");
  }
  const before = await allocsPerNode(nomad);

  const { url } = await lab.serve(nomad.env);
  const causes = async () =>
    (await getFindings(url)).filter(({ kind }) => kind === "imbalance").map(({ message }) => message);
  const drained = expect.stringMatching(
    /^node-06 was drained at .* and came back at .*\. Nomad moved \d allocations away/,
  ) as unknown;
  expect(await causes()).toEqual(settings.ALGORITHM === "spread" ? [drained] : []);

  await page.goto(`${url}/rebalance`);
  await signIn(page);
  const balance = page.getByRole("checkbox", { name: /^Balance/ });
  if (settings.ALGORITHM === "spread") await expect(balance).toBeChecked();
  else await balance.click();
  await expect(headline(page)).toHaveText(/within 10% of average/);
  const previewed = await plannedMoves(page).count();
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("radio", { name: paceLabel }).check();

  const watching = new AbortController();
  const health = watchHealth(nomad, watching.signal);
  try {
    await page.getByRole("button", { name: `Move ${previewed} allocations` }).click();
    await expect(headline(page)).toHaveText(`Done: ${previewed} allocations moved`, { timeout: 150_000 });
  } finally {
    watching.abort();
  }
  const healthSamples = await health;
  const after = await allocsPerNode(nomad);
  expect(Math.min(...healthSamples.flat()), "the fewest healthy allocations of a group").toBe(GROUP_COUNT - 1);
  expect(Math.max(...after) - Math.min(...after), `${before.join(" ")} became ${after.join(" ")}`).toBeLessThan(2);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  await expect.poll(causes).toEqual([]);
  const maxGroupsBelowCount = Math.max(
    ...healthSamples.map((groups) => groups.filter((healthy) => healthy < GROUP_COUNT).length),
  );
  return { before, after, stops: previewed, maxGroupsBelowCount };
}
