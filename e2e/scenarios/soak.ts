// Changes a cluster at random while 200 viewers watch. It removes as much as it adds, so memory should not grow.

import { setTimeout as delay } from "node:timers/promises";
import { type Lab, type Server, expect, waitUntilReady } from "../support/fixtures.ts";
import { expectMirrored } from "../support/mirror.ts";
import type { Nomad } from "../support/nomad.ts";
import { quantile } from "../support/stats.ts";
import { Viewer } from "../support/viewer.ts";
import { Churn } from "./churn.ts";

const VIEWERS = 200;

export interface SoakOptions {
  /** Returns true once enough changes have been made, or enough time has passed. */
  isDone: (progress: { changes: number; minutes: number }) => boolean;
  /** The milliseconds from one change to the next, unless Nomad needs longer. */
  changeInterval: number;
  /** The milliseconds that the mirror may need to catch up with Nomad. */
  syncTimeout: number;
}

export interface SoakResult {
  /** The server's resident memory after each change. */
  samples: { minute: number; mib: number }[];
  /** The number of changes of each kind. */
  changes: Record<string, number>;
  viewers: Viewer[];
}

/** The pages that the churn changes. It drains `node` first. */
export function watchedPages(node: string): string[] {
  return ["/", "/placement", "/coverage", "/jobs/default/churn-1", `/nodes/${node}`];
}

export async function openViewers(lab: Lab, server: Server, links: string[], count = VIEWERS): Promise<Viewer[]> {
  const viewers: Viewer[] = [];
  while (viewers.length < count)
    viewers.push(await Viewer.open(lab, server, links[viewers.length % links.length], true));
  return viewers;
}

/** Fails if a viewer is disconnected or misses a patch, or if the mirror does not equal Nomad at the end. */
export async function soak(lab: Lab, nomad: Nomad, server: Server, options: SoakOptions): Promise<SoakResult> {
  const nodes = (await nomad.nodes()).toSorted((a, b) => a.Name.localeCompare(b.Name));
  await waitUntilReady(server.url, { timeout: options.syncTimeout });
  const links = watchedPages(nodes[0].Name);
  const viewers = await openViewers(lab, server, links);

  const ids = nodes.map(({ ID }) => ID);
  const churn = new Churn(lab, nomad, ids);
  const startedAt = performance.now();
  const minute = () => (performance.now() - startedAt) / 60_000;
  const samples: SoakResult["samples"] = [];
  while (!options.isDone({ changes: samples.length, minutes: minute() })) {
    await Promise.all([churn.next(), delay(options.changeInterval)]);
    samples.push({ minute: minute(), mib: server.child.residentMemory });
  }

  await expectMirrored(lab, server, nomad, options.syncTimeout);
  const count = (matches: (viewer: Viewer) => boolean) => viewers.filter(matches).length;
  const viewerProblems = () => ({
    disconnected: count((viewer) => !viewer.isConnected),
    missedAPatch: count((viewer) => viewer.missedPatches > 0),
    neverPatched: count((viewer) => viewer.patches === 0),
    outOfDate: viewers.filter((viewer, index) => viewer.revision !== viewers[index % links.length].revision).length,
  });
  await expect
    .poll(viewerProblems, "viewers")
    .toEqual({ disconnected: 0, missedAPatch: 0, neverPatched: 0, outOfDate: 0 });
  return { samples, changes: churn.changes, viewers };
}

/** Splits the soak into `count` equal windows, and returns the median memory of each. */
export function memoryByWindow({ samples }: SoakResult, count: number): number[] {
  const length = (samples.at(-1)?.minute ?? 0) / count;
  return Array.from({ length: count }, (_, window) => {
    const inWindow = samples.filter(({ minute }) => Math.floor(minute / length) === window);
    return quantile(
      inWindow.map(({ mib }) => mib),
      0.5,
    );
  });
}
