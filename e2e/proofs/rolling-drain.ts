// Six real client agents are drained in turn, and then rebalanced in the browser.

import type { Page } from "@playwright/test";
import { findings } from "../support/findings.ts";
import { type Lab, expect } from "../support/fixtures.ts";
import { type AllocStub, type Nomad, service } from "../support/nomad.ts";
import { headline, panel, signIn } from "../support/pages.ts";
import type { Env } from "../support/process.ts";

const NODES = [1, 2, 3, 4, 5, 6].map((number) => `node-0${number}`);
const JOBS = ["api", "cache", "mail", "queue", "search", "web"];
const COPIES = 4;

export interface Rebalanced {
  /** The allocations on each node. */
  before: number[];
  after: number[];
  stops: number;
  /** The most groups that were a copy short at once. */
  overlap: number;
}

async function counts(nomad: Nomad): Promise<number[]> {
  const hosts = (await Promise.all(JOBS.map((job) => nomad.healthy(job)))).flat();
  return NODES.map((node) => hosts.filter((host) => host === node).length);
}

/** Each group's healthy copies, at every change of any allocation until `signal`. */
async function watchHealth(nomad: Nomad, signal: AbortSignal): Promise<number[][]> {
  const seen: number[][] = [];
  for (let index = "0"; !signal.aborted;) {
    const response = await fetch(`${nomad.address}/v1/allocations?task_states=false&wait=1s&index=${index}`);
    index = response.headers.get("X-Nomad-Index") ?? index;
    const healthy = ((await response.json()) as AllocStub[]).filter(
      (alloc) => alloc.DesiredStatus === "run" && alloc.ClientStatus === "running" && alloc.DeploymentStatus?.Healthy,
    );
    seen.push(JOBS.map((job) => healthy.filter((alloc) => alloc.JobID === job).length));
  }
  return seen;
}

export async function rollingDrain(lab: Lab, page: Page, settings: Env, pace: string): Promise<Rebalanced> {
  const nomad = await lab.nomad(NODES.length, settings);
  const task = { Resources: { CPU: 450, MemoryMB: 480 } };
  await Promise.all(JOBS.map((job) => nomad.deploy(service(job, COPIES, 0, { task }), COPIES)));
  for (const [place, name] of NODES.entries()) {
    await nomad.drain(name);
    const isOver = async () => {
      const [now, nodes] = [await counts(nomad), await nomad.nodes()];
      const isWhole = now.reduce((sum, count) => sum + count) === JOBS.length * COPIES;
      return now[place] === 0 && isWhole && nodes.every((node) => !node.Drain);
    };
    await expect.poll(isOver, { timeout: 120_000, intervals: [200] }).toBe(true);
    await nomad.setEligibility(name, "eligible");
  }
  const before = await counts(nomad);

  const { url } = await lab.serve(nomad.env);
  const causes = async () =>
    (await findings(url)).filter(({ kind }) => kind === "imbalance").map(({ message }) => message);
  const drained = expect.stringMatching(
    /^node-06 was drained at .* and came back at .*; \d allocations moved away/,
  ) as unknown;
  expect(await causes()).toEqual(settings.ALGORITHM === "spread" ? [drained] : []);

  await page.goto(`${url}/rebalance`);
  await signIn(page);
  const balance = page.getByRole("checkbox", { name: /^Balance/ });
  if (settings.ALGORITHM === "spread") await expect(balance).toBeChecked();
  else await balance.click();
  await expect(headline(page)).toHaveText(/into the band/);
  const previewed = await panel(page, "Moves").getByRole("listitem").count();
  await page.getByRole("button", { name: "Carry it out…" }).click();
  await page.getByRole("radio", { name: pace }).check();

  const watching = new AbortController();
  const health = watchHealth(nomad, watching.signal);
  try {
    await page.getByRole("button", { name: `Move ${previewed} allocations` }).click();
    await expect(headline(page)).toHaveText(`Done: ${previewed} allocations moved`, { timeout: 150_000 });
  } finally {
    watching.abort();
  }
  const [seen, after] = [await health, await counts(nomad)];
  expect(Math.min(...seen.flat()), "the fewest healthy copies of a group").toBe(COPIES - 1);
  expect(Math.max(...after) - Math.min(...after), `${before.join(" ")} became ${after.join(" ")}`).toBeLessThan(2);
  expect(await nomad.ineligible()).toEqual([]);
  await expect.poll(causes).toEqual([]);
  const overlap = Math.max(...seen.map((groups) => groups.filter((healthy) => healthy < COPIES).length));
  return { before, after, stops: previewed, overlap };
}
