// Measures the cost of one change in Nomad: the delay until a page shows it, the bytes sent, and the server's CPU.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Page } from "@playwright/test";
import { type Lab, type Server, expect } from "../../support/fixtures.ts";
import { type Nomad, service } from "../../support/nomad.ts";
import { cargoBench, median, quantile, repeat } from "../../support/stats.ts";
import { type Frame, onFrame } from "../../support/websocket.ts";
import { openViewers } from "./nomad-load.ts";
import { cpuTime } from "./process-stats.ts";

export const PAGES = { heatmap: "/placement", overview: "/" };
const CHANGES = 200;

const eligibility = (round: number) => (round % 2 ? "eligible" : "ineligible");

/** Measures how much later a page shows a change than a direct subscriber to Nomad's event stream receives it. */
export async function measureLag(page: Page, nomad: Nomad, address: string, changes = CHANGES) {
  const tab = await page.context().newPage();
  const [{ ID }] = await nomad.nodes();
  await tab.goto(address);
  await expect(tab.locator(".stats")).toContainText(",000");
  const stream = await fetch(`${nomad.address}/v1/event/stream?topic=Node:${ID}&index=9223372036854775807`);
  const reader = (stream.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader();
  const waitForEvent = async (expected: string) => {
    for (let text = ""; !text.includes(expected);) text += (await reader.read()).value ?? expected;
  };
  const waitForPage = (isIneligible: boolean) =>
    new Promise<void>((done) => {
      const observer = new MutationObserver(() => {
        if (document.querySelector(".stats")?.textContent.includes("unavailable") !== isIneligible) return;
        observer.disconnect();
        requestAnimationFrame(() => done());
      });
      observer.observe(document.body, { subtree: true, characterData: true, childList: true });
    });
  const lags = await repeat(changes, async (round) => {
    const Eligibility = eligibility(round);
    const now = () => performance.now();
    const drawn = tab.evaluate(waitForPage, Eligibility === "ineligible").then(now);
    // This round trip makes sure that the MutationObserver above is installed.
    await tab.evaluate("0");
    const arrived = waitForEvent(`"SchedulingEligibility":"${Eligibility}"`).then(now);
    await nomad.api(`node/${ID}/eligibility`, { Eligibility });
    return (await drawn) - (await arrived);
  });
  await Promise.all([reader.cancel(), tab.close()]);
  return { median: median(lags), p95: quantile(lags, 0.95) };
}

/** Measures the bytes of the heatmap's first view, and of all patches sent while one allocation is stopped. */
export async function measureBytes(page: Page, nomad: Nomad, url: string): Promise<{ first: number; change: number }> {
  const tab = await page.context().newPage();
  const frames: Frame[] = [];
  const jobs = Array.from({ length: 9 }, (_, number) => service(`brief-${number}`, 1, 64));
  for (const job of jobs) await nomad.register(job);
  const isHealthy = async () => (await nomad.healthyNodes(...jobs.map(({ ID }) => ID))).length;
  await expect.poll(isHealthy, { timeout: 120_000 }).toBe(jobs.length);
  onFrame(tab, (frame) => frames.push(frame));
  await tab.goto(`${url}/placement`);
  const count = () => tab.locator(".stats dd b").nth(1).innerText();
  const sent = (kind: Frame["kind"]) => frames.reduce((sum, frame) => sum + (frame.kind === kind ? frame.bytes : 0), 0);
  const changes = await repeat(jobs.length, async (round) => {
    const allocations = await count();
    const before = sent("patch");
    await nomad.api(`job/${jobs[round].ID}`, undefined, "DELETE");
    await expect.poll(count).not.toBe(allocations);
    return sent("patch") - before;
  });
  await tab.close();
  return { first: sent("whole"), change: median(changes) };
}

/** Returns, for each page, the milliseconds to compute it from scratch and to update it for one allocation. */
export async function measureRecomputation(lab: Lab, url: string): Promise<Record<string, [number, number]>> {
  const file = join(lab.dir, "cluster.json");
  writeFileSync(file, await (await fetch(`${url}/api/v1/snapshot`)).bytes());
  return JSON.parse(await cargoBench("change", file)) as Record<string, [number, number]>;
}

/** Measures the process's total CPU milliseconds for each change, while a node changes ten times a second. */
export async function measureCpuPerChange(lab: Lab, nomad: Nomad, server: Server, link: string): Promise<number> {
  const closeViewers = await openViewers(lab, server, link, 1);
  const [{ ID }] = await nomad.nodes();
  const before = cpuTime(server.child.pid);
  await repeat(CHANGES, (round) =>
    Promise.all([nomad.api(`node/${ID}/eligibility`, { Eligibility: eligibility(round) }), setTimeout(100)]),
  );
  closeViewers();
  return (cpuTime(server.child.pid) - before) / CHANGES;
}
