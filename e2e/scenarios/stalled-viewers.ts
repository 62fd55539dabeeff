// Sends large updates to a page while some of its viewers have stopped reading from their sockets.

import { type Lab, type Server, expect, waitUntilReady } from "../support/fixtures.ts";
import { type Nomad, onNode, systemJob } from "../support/nomad.ts";
import { Viewer } from "../support/viewer.ts";

const MIB = 2 ** 20;
/** More than the kernel buffers for one socket, so that the server's writes to a stalled viewer block. */
const BYTES_TO_SEND = 12 * MIB;
/** The server disconnects a viewer that has not accepted a message for this long. */
const SERVER_SEND_TIMEOUT = 30_000;
const MAX_ATTEMPTS = 3;

export interface StallResult {
  /** A viewer that never stopped reading. */
  reader: Viewer;
  /** A viewer that stalled, started reading again, and has caught up with `reader`. */
  resumed: Viewer;
  /** How much the server's resident memory grew during the stall, in MiB. */
  memoryGrowth: number;
}

/** Stalls `count` viewers, and then resumes one. Fails if the stall delays a viewer that is still reading. */
export async function stallViewers(lab: Lab, nomad: Nomad, server: Server, count: number): Promise<StallResult> {
  await waitUntilReady(server.url);
  // The job's page repeats its constraint, so a long constraint soon fills a socket's buffers.
  const updateJob = (marker: string) => nomad.update(systemJob("large", 16, onNode(marker.padEnd(MIB / 8, "x"))));
  const openViewer = () => Viewer.open(lab, server, "/coverage/default/large");

  for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
    const reader = await openViewer();
    const stalled = await Promise.all(Array.from({ length: count }, openViewer));
    await expect.poll(() => stalled.every((viewer) => viewer.fullViews > 0)).toBe(true);
    stalled.forEach(({ socket }) => socket.pause());
    const stalledAt = performance.now();
    const memoryBefore = server.child.residentMemory;

    for (let round = 1; reader.bytes < BYTES_TO_SEND; round++) {
      const marker = `attempt-${attempt}-round-${round}-`;
      let isReceived = false;
      reader.listener = (message) => {
        if (message.includes(marker)) isReceived = true;
      };
      await updateJob(marker);
      // The timeout is shorter than the server's, so this fails if the server waits for a stalled viewer.
      const options = { message: `round ${round} reaches the reader`, timeout: 20_000, intervals: [20] };
      await expect.poll(() => isReceived, options).toBe(true);
    }
    const memoryGrowth = server.child.residentMemory - memoryBefore;

    const [resumed] = stalled;
    resumed.socket.resume();
    const hasCaughtUp = () => resumed.revision === reader.revision;
    await expect.poll(() => hasCaughtUp() || !resumed.isConnected).toBe(true);
    if (hasCaughtUp()) return { reader, resumed, memoryGrowth };
    // On a very slow machine the server's timeout can expire first. That attempt shows nothing, so it is repeated.
    expect(performance.now() - stalledAt, "the viewer was dropped too early").toBeGreaterThan(SERVER_SEND_TIMEOUT);
  }
  throw new Error("in every attempt, the stalled viewer timed out before it was resumed");
}
