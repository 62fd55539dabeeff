// What a page costs its browser, in the main thread's own time as Chromium counts it.

import { once } from "node:events";
import { type AddressInfo, type Socket, connect, createServer } from "node:net";
import { type Browser, type Page, expect } from "@playwright/test";
import { median, repeated } from "../support/figures.ts";
import { onFrame } from "../support/frames.ts";

export const HEATMAP_DRAWN = "document.querySelector('.heatmap canvas')?.width > 300";

export interface Load {
  cpu: number;
  /** The JS heap after a collection, and WASM memory, in MiB. */
  memory: number;
  kilobytes: number;
}

async function meters(page: Page) {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  const metric = async (wanted: string) =>
    (await session.send("Performance.getMetrics")).metrics.find(({ name }) => name === wanted)?.value ?? NaN;
  return {
    /** In milliseconds, until what `act` has brought about is painted. */
    async cpu(act: () => Promise<unknown>): Promise<number> {
      const before = await metric("TaskDuration");
      await act();
      await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
      return 1000 * ((await metric("TaskDuration")) - before);
    },
    heap: () => session.send("HeapProfiler.collectGarbage").then(() => metric("JSHeapUsedSize")),
  };
}

/** Counts every byte that a server sends through it. */
async function tollgate(port: number) {
  const sockets: Socket[] = [];
  const server = createServer((browser) => {
    const upstream = connect(port, "127.0.0.1");
    sockets.push(upstream);
    browser.pipe(upstream).pipe(browser);
    for (const socket of [browser, upstream]) socket.on("error", () => undefined).setNoDelay();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    close(): number {
      server.close();
      return sockets.reduce((sum, socket) => sum + socket.destroy().bytesRead, 0);
    },
  };
}

/** In a browser that has nothing cached, until the expression `drawn` holds. */
export async function coldLoad(browser: Browser, address: string, drawn: string): Promise<Load> {
  const [url, context] = [new URL(address), await browser.newContext({ bypassCSP: true })];
  const [gate, page] = [await tollgate(Number(url.port)), await context.newPage()];
  await page.addInitScript(() => {
    const instantiate = WebAssembly.instantiateStreaming;
    WebAssembly.instantiateStreaming = async (...given) => {
      const made = await instantiate(...given);
      Object.assign(window, { wasmMemory: made.instance.exports.memory });
      return made;
    };
  });
  const meter = await meters(page);
  url.port = `${gate.port}`;
  const cpu = await meter.cpu(async () => {
    await page.goto(url.href, { timeout: 300_000 });
    await page.waitForFunction(drawn, undefined, { polling: 100, timeout: 300_000 });
  });
  const wasm = await page.evaluate<number>("window.wasmMemory?.buffer.byteLength ?? 0");
  const memory = ((await meter.heap()) + wasm) / 2 ** 20;
  await context.close();
  return { cpu, memory, kilobytes: gate.close() / 1000 };
}

export async function usualColdLoad(browser: Browser, address: string, drawn: string, rounds: number): Promise<Load> {
  const loads = await repeated(rounds, () => coldLoad(browser, address, drawn));
  const of = (figure: keyof Load) => median(loads.map((load) => load[figure]));
  return { cpu: of("cpu"), memory: of("memory"), kilobytes: of("kilobytes") };
}

/** The median of 15 rounds of each. */
export async function interactions(page: Page, url: string): Promise<Record<string, number>> {
  let wholes = 0;
  onFrame(page, ({ kind }) => (wholes += Number(kind === "whole")));
  await page.goto(`${url}/placement`);
  await expect(page.getByRole("application")).toHaveAccessibleName(/\d{3} nodes/);
  const meter = await meters(page);
  const usual = async (act: (round: number) => Promise<unknown>) =>
    median(await repeated(15, (round) => meter.cpu(() => act(round))));
  // Playwright's own ways to fill a control would be counted too.
  const enter = (selector: string, value: string, event = "change") =>
    page.evaluate(
      ([selector, value, event]) => {
        const control = Object.assign(document.querySelector(selector) as HTMLInputElement, { value });
        control.dispatchEvent(new Event(event, { bubbles: true }));
      },
      [selector, value, event],
    );
  const box = await page.getByRole("application").boundingBox();
  const hover = await usual((round) => page.mouse.move((box?.x ?? 0) + 20 + 40 * round, (box?.y ?? 0) + 60));
  await expect(page.getByRole("tooltip")).toBeVisible();
  await page.mouse.move(0, 0);
  const recolour = await usual((round) => enter(`[aria-label="Colour by"]`, round % 2 ? "memory" : "cpu"));
  const regroup = await usual((round) => enter(`[aria-label="Group by"]`, round % 2 ? "pool" : "datacenter"));

  // Each lets most nodes pass. A quarter of a second after the last key, the server is asked too.
  const filters = await repeated(15, async (round) => {
    const before = wholes;
    const typed = await meter.cpu(() => enter("main input[type=search]", round % 2 ? "-gpu" : "-small", "input"));
    return [typed, await meter.cpu(() => expect.poll(() => wholes).toBeGreaterThan(before))];
  });
  const [filter, answer] = [0, 1].map((part) => median(filters.map((round) => round[part])));
  return { Hover: hover, Recolour: recolour, Regroup: regroup, Filter: filter, "The server's answer to it": answer };
}
