// What one change in Nomad costs: in time to the page, in bytes, and in the server's CPU.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Page } from "@playwright/test";
import { cargoBench, median, quantile, repeated } from "../support/figures.ts";
import { type Lab, type Server, expect } from "../support/fixtures.ts";
import { type Frame, onFrame } from "../support/frames.ts";
import { type Nomad, service } from "../support/nomad.ts";
import { cpuTime } from "./process.ts";
import { viewers } from "./viewers.ts";

export const PAGES = { heatmap: "/placement", overview: "/" };
const CHANGES = 200;

const eligibility = (round: number) => (round % 2 ? "eligible" : "ineligible");

/** By how much a page is later than a bare subscriber. Each change follows as soon as both have the last. */
export async function lag(page: Page, nomad: Nomad, address: string, changes = CHANGES) {
  const [tab, [{ ID }]] = [await page.context().newPage(), await nomad.nodes()];
  await tab.goto(address);
  await expect(tab.locator(".stats")).toContainText(",000");
  const stream = await fetch(`${nomad.address}/v1/event/stream?topic=Node:${ID}&index=9223372036854775807`);
  const reader = (stream.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader();
  const heard = async (wanted: string) => {
    for (let text = ""; !text.includes(wanted);) text += (await reader.read()).value ?? wanted;
  };
  const shown = (isClosed: boolean) =>
    new Promise<void>((done) => {
      const look = new MutationObserver(() => {
        if (document.querySelector(".stats")?.textContent.includes("out of service") !== isClosed) return;
        look.disconnect();
        requestAnimationFrame(() => done());
      });
      look.observe(document.body, { subtree: true, characterData: true, childList: true });
    });
  const lags = await repeated(changes, async (round) => {
    const [Eligibility, now] = [eligibility(round), () => performance.now()];
    const drawn = tab.evaluate(shown, Eligibility === "ineligible").then(now);
    // By the time that this is answered, the page is being watched.
    await tab.evaluate("0");
    const arrived = heard(`"SchedulingEligibility":"${Eligibility}"`).then(now);
    await nomad.api(`node/${ID}/eligibility`, { Eligibility });
    return (await drawn) - (await arrived);
  });
  await Promise.all([reader.cancel(), tab.close()]);
  return { median: median(lags), p95: quantile(lags, 0.95) };
}

/** The heatmap's first view, and all that it is sent while one allocation is stopped and ends. */
export async function bytes(page: Page, nomad: Nomad, url: string): Promise<{ first: number; change: number }> {
  const [tab, frames] = [await page.context().newPage(), [] as Frame[]];
  const jobs = Array.from({ length: 9 }, (_, number) => service(`brief-${number}`, 1, 64));
  for (const job of jobs) await nomad.register(job);
  const isHealthy = async () => (await nomad.healthy(...jobs.map(({ ID }) => ID))).length;
  await expect.poll(isHealthy, { timeout: 120_000 }).toBe(jobs.length);
  onFrame(tab, (frame) => frames.push(frame));
  await tab.goto(`${url}/placement`);
  const count = () => tab.locator(".stats dd b").nth(1).innerText();
  const sent = (kind: Frame["kind"]) => frames.reduce((sum, frame) => sum + (frame.kind === kind ? frame.bytes : 0), 0);
  const changes = await repeated(jobs.length, async (round) => {
    const [allocations, before] = [await count(), sent("patch")];
    await nomad.api(`job/${jobs[round].ID}`, undefined, "DELETE");
    await expect.poll(count).not.toBe(allocations);
    return sent("patch") - before;
  });
  await tab.close();
  return { first: sent("whole"), change: median(changes) };
}

/** The milliseconds of a full recomputation and of one allocation's change, for each page. */
export async function recomputation(lab: Lab, url: string): Promise<Record<string, [number, number]>> {
  const file = join(lab.dir, "cluster.json");
  writeFileSync(file, await (await fetch(`${url}/api/v1/snapshot`)).bytes());
  return JSON.parse(await cargoBench("change", file)) as Record<string, [number, number]>;
}

/** All that the process spends while a page is open and a node changes ten times a second, for each change. */
export async function processTime(lab: Lab, nomad: Nomad, server: Server, link: string): Promise<number> {
  const [leave, [{ ID }]] = [await viewers(lab, server, link, 1), await nomad.nodes()];
  const before = cpuTime(server.child.pid);
  await repeated(CHANGES, (round) =>
    Promise.all([nomad.api(`node/${ID}/eligibility`, { Eligibility: eligibility(round) }), setTimeout(100)]),
  );
  leave();
  return (cpuTime(server.child.pid) - before) / CHANGES;
}
