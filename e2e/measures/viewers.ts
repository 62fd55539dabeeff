// What viewers, and Plimsoll itself, cost Nomad.

import { setTimeout } from "node:timers/promises";
import { repeated } from "../support/figures.ts";
import { type Lab, type Server, expect } from "../support/fixtures.ts";
import type { Nomad } from "../support/nomad.ts";
import { Viewer } from "../support/viewer.ts";
import { cpuShare, serverPid } from "./process.ts";
import { relay } from "./relay.ts";
import { ready } from "./start.ts";

/** Each of Plimsoll's rounds fits in a whole number of times. */
const WINDOW = 60_000;
/** Keeps the ends of a window between two rounds. */
const HALF_A_ROUND = 2_500;

/** Opens sockets as pages do, and gives the way to close them. */
export async function viewers(lab: Lab, server: Server, link: string, count: number): Promise<() => void> {
  const all = await repeated(count, () => Viewer.open(lab, server, link, true));
  await expect.poll(() => all.every(({ wholes }) => wholes > 0)).toBe(true);
  return () => all.forEach(({ socket }) => socket.destroy());
}

/** In a minute, with one viewer of the heatmap and with 200. Two servers are counted side by side. */
export async function requests(lab: Lab, address: string): Promise<number[]> {
  const minute = async (count: number) => {
    let made = 0;
    const server = await ready(lab, await relay(lab, address, () => void made++));
    await setTimeout(HALF_A_ROUND);
    const [before, over] = [made, setTimeout(WINDOW)];
    const leave = await viewers(lab, server, "/placement", count);
    await over;
    const counted = made - before;
    leave();
    await server.child.stop();
    return counted;
  };
  return Promise.all([1, 200].map(minute));
}

/** The server's CPU in percent of a core: alone for a minute, watched by an idle Plimsoll for two, and alone again. */
export async function idleLoad(lab: Lab, nomad: Nomad): Promise<{ alone: number[]; watched: number[] }> {
  const minute = () => cpuShare(serverPid(nomad), WINDOW);
  const [before, { child }] = [await minute(), await ready(lab, nomad.address)];
  const watched = await repeated(2, minute);
  await child.stop();
  return { alone: [before, await minute()], watched };
}
