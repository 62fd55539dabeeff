// Measures a page in the browser: the main thread's CPU time as Chromium reports it, memory, and bytes received.

import { once } from "node:events";
import { type AddressInfo, type Socket, connect, createServer } from "node:net";
import { type Browser, type Page, expect } from "@playwright/test";
import { median, repeat } from "../../support/stats.ts";
import { onFrame } from "../../support/websocket.ts";

export const HEATMAP_DRAWN = "document.querySelector('.heatmap canvas')?.width > 300";

export interface PageLoad {
  cpu: number;
  /** The JS heap after garbage collection plus WASM memory, in MiB. */
  memory: number;
  kilobytes: number;
}

async function startMeters(page: Page) {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  const metric = async (metricName: string) =>
    (await session.send("Performance.getMetrics")).metrics.find(({ name }) => name === metricName)?.value ?? NaN;
  return {
    /** Returns the CPU milliseconds from the start of `act` until its result is painted. */
    async cpu(act: () => Promise<unknown>): Promise<number> {
      const before = await metric("TaskDuration");
      await act();
      await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
      return 1000 * ((await metric("TaskDuration")) - before);
    },
    heap: () => session.send("HeapProfiler.collectGarbage").then(() => metric("JSHeapUsedSize")),
  };
}

/** Starts a TCP proxy that counts the bytes that the server sends. `close` returns the count. */
async function startByteCounter(port: number) {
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

/** Loads a page with an empty cache, and measures until the JavaScript expression `drawn` is true. */
export async function coldLoad(browser: Browser, address: string, drawn: string): Promise<PageLoad> {
  const url = new URL(address);
  const context = await browser.newContext({ bypassCSP: true });
  const counter = await startByteCounter(Number(url.port));
  const page = await context.newPage();
  await page.addInitScript(() => {
    const instantiate = WebAssembly.instantiateStreaming;
    WebAssembly.instantiateStreaming = async (...args) => {
      const result = await instantiate(...args);
      Object.assign(window, { wasmMemory: result.instance.exports.memory });
      return result;
    };
  });
  const meter = await startMeters(page);
  url.port = `${counter.port}`;
  const cpu = await meter.cpu(async () => {
    await page.goto(url.href, { timeout: 300_000 });
    await page.waitForFunction(drawn, undefined, { polling: 100, timeout: 300_000 });
  });
  const wasm = await page.evaluate<number>("window.wasmMemory?.buffer.byteLength ?? 0");
  const memory = ((await meter.heap()) + wasm) / 2 ** 20;
  await context.close();
  return { cpu, memory, kilobytes: counter.close() / 1000 };
}

export async function medianColdLoad(
  browser: Browser,
  address: string,
  drawn: string,
  rounds: number,
): Promise<PageLoad> {
  const loads = await repeat(rounds, () => coldLoad(browser, address, drawn));
  const medianOf = (value: keyof PageLoad) => median(loads.map((load) => load[value]));
  return { cpu: medianOf("cpu"), memory: medianOf("memory"), kilobytes: medianOf("kilobytes") };
}

/** Measures the CPU time of each heatmap interaction, as the median of 15 rounds. */
export async function measureInteractions(page: Page, url: string): Promise<Record<string, number>> {
  let fullViews = 0;
  onFrame(page, ({ kind }) => (fullViews += Number(kind === "whole")));
  await page.goto(`${url}/placement`);
  await expect(page.getByRole("application")).toHaveAccessibleName(/\d{3} nodes/);
  const meter = await startMeters(page);
  const medianCpu = async (act: (round: number) => Promise<unknown>) =>
    median(await repeat(15, (round) => meter.cpu(() => act(round))));
  // Set controls directly, because Playwright's own `fill` and `selectOption` would add to the CPU time.
  const setControl = (selector: string, value: string, event = "change") =>
    page.evaluate(
      ([selector, value, event]) => {
        const control = Object.assign(document.querySelector(selector) as HTMLInputElement, { value });
        control.dispatchEvent(new Event(event, { bubbles: true }));
      },
      [selector, value, event],
    );
  const box = await page.getByRole("application").boundingBox();
  const hover = await medianCpu((round) => page.mouse.move((box?.x ?? 0) + 20 + 40 * round, (box?.y ?? 0) + 60));
  await expect(page.getByRole("tooltip")).toBeVisible();
  await page.mouse.move(0, 0);
  const recolour = await medianCpu((round) => setControl(`[aria-label="Colour by"]`, round % 2 ? "memory" : "cpu"));
  const regroup = await medianCpu((round) => setControl(`[aria-label="Group by"]`, round % 2 ? "pool" : "datacenter"));

  // Both filters match most nodes. The page also asks the server, a quarter of a second after the last key.
  const filters = await repeat(15, async (round) => {
    const before = fullViews;
    const typed = await meter.cpu(() => setControl("main input[type=search]", round % 2 ? "-gpu" : "-small", "input"));
    return [typed, await meter.cpu(() => expect.poll(() => fullViews).toBeGreaterThan(before))];
  });
  const filter = median(filters.map(([typing]) => typing));
  const serverView = median(filters.map(([, loading]) => loading));
  return {
    Hover: hover,
    Recolour: recolour,
    Regroup: regroup,
    Filter: filter,
    "The server's view for the filter": serverView,
  };
}
