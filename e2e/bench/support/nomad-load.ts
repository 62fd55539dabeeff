// Measures the load that Plimsoll and its viewers put on Nomad.

import { setTimeout } from "node:timers/promises";
import { type Lab, type Server, expect } from "../../support/fixtures.ts";
import type { Nomad } from "../../support/nomad.ts";
import { repeat } from "../../support/stats.ts";
import { Viewer } from "../../support/viewer.ts";
import { measureCpuPercent, serverPid } from "./process-stats.ts";
import { startRelay } from "./relay.ts";
import { serveUntilReady } from "./startup.ts";

/** The measuring window. It is a multiple of each of Plimsoll's polling intervals. */
const WINDOW = 60_000;
/** Half a polling interval, so that the window starts and ends between two polls. */
const HALF_POLL_INTERVAL = 2_500;

/** Opens `count` viewers of a page, and returns a function that closes them. */
export async function openViewers(lab: Lab, server: Server, link: string, count: number): Promise<() => void> {
  const all = await repeat(count, () => Viewer.open(lab, server, link, true));
  await expect.poll(() => all.every(({ fullViews }) => fullViews > 0)).toBe(true);
  return () => all.forEach(({ socket }) => socket.destroy());
}

/** Counts requests to Nomad in a minute, with one heatmap viewer and with 200. Both servers run at the same time. */
export async function countRequests(lab: Lab, address: string): Promise<number[]> {
  const measureMinute = async (count: number) => {
    let requests = 0;
    const server = await serveUntilReady(lab, await startRelay(lab, address, () => void requests++));
    await setTimeout(HALF_POLL_INTERVAL);
    const before = requests;
    const windowEnd = setTimeout(WINDOW);
    const closeViewers = await openViewers(lab, server, "/placement", count);
    await windowEnd;
    const counted = requests - before;
    closeViewers();
    await server.child.stop();
    return counted;
  };
  return Promise.all([1, 200].map(measureMinute));
}

/**
 * Measures Nomad's CPU in percent of a core: a minute without Plimsoll, two with an idle one, and one without again.
 */
export async function measureIdleLoad(lab: Lab, nomad: Nomad): Promise<{ alone: number[]; watched: number[] }> {
  const measureMinute = () => measureCpuPercent(serverPid(nomad), WINDOW);
  const before = await measureMinute();
  const { child } = await serveUntilReady(lab, nomad.address);
  const watched = await repeat(2, measureMinute);
  await child.stop();
  return { alone: [before, await measureMinute()], watched };
}
