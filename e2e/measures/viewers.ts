// What viewers, and Plimsoll itself, cost Nomad.

import { setTimeout } from "node:timers/promises";
import { repeated } from "../support/figures.ts";
import type { Lab } from "../support/fixtures.ts";
import { Nomad } from "../support/nomad.ts";
import { proxy } from "../support/proxy.ts";
import { cpuShare, serverPid } from "./process.ts";
import { ready } from "./start.ts";

/** Each of Plimsoll's rounds fits in a whole number of times. */
const WINDOW = 60_000;

/** Opens sockets as pages do, and gives the way to close them. */
export async function viewers(url: string, link: string, count: number): Promise<() => void> {
  const address = `${url.replace("http", "ws")}/api/v1/live?packing=deflate&link=${encodeURIComponent(link)}`;
  const sockets = Array.from({ length: count }, () => new WebSocket(address));
  // A beat comes first, and then the view.
  const viewed = (socket: WebSocket) =>
    new Promise((done) => (socket.onmessage = ({ data }) => typeof data !== "string" && done(true)));
  await Promise.all(sockets.map(viewed));
  return () => sockets.forEach((socket) => socket.close());
}

/** In a minute, with one viewer of the heatmap and with 200. Two servers are counted side by side. */
export async function requests(lab: Lab, address: string): Promise<number[]> {
  const counted = await repeated(2, async (round) => {
    const tally = { requests: 0 };
    const server = await ready(
      lab,
      await proxy(lab, new Nomad(address, lab.dir), { gate: () => ++tally.requests > 0 }),
    );
    return { tally, server, viewers: round ? 200 : 1 };
  });
  const minute = async ({ tally, server, viewers: count }: (typeof counted)[number]) => {
    const before = tally.requests;
    const leave = await viewers(server.url, "/placement", count);
    await setTimeout(WINDOW);
    const made = tally.requests - before;
    leave();
    await server.child.stop();
    return made;
  };
  return Promise.all(counted.map(minute));
}

/** The server's CPU in percent of a core: alone for a minute, watched by an idle Plimsoll for two, and alone again. */
export async function idleLoad(lab: Lab, nomad: Nomad): Promise<{ alone: number[]; watched: number[] }> {
  const minute = () => cpuShare(serverPid(nomad), WINDOW);
  const [before, { child }] = [await minute(), await ready(lab, nomad.address)];
  const watched = await repeated(2, minute);
  await child.stop();
  return { alone: [before, await minute()], watched };
}
