// Changes a cluster at random while 200 viewers watch. It removes as much as it adds, so memory should not grow.

import { setTimeout as delay } from "node:timers/promises";
import { type Lab, type Server, expect, waitUntilReady } from "../support/fixtures.ts";
import { expectMirrored } from "../support/mirror.ts";
import { type Nomad, SECOND, service } from "../support/nomad.ts";
import type { Child } from "../support/process.ts";
import { Rng } from "../support/rng.ts";
import { quantile } from "../support/stats.ts";
import { Viewer } from "../support/viewer.ts";

const VIEWERS = 200;
const CHANGES_PER_GC = 30;
const SERVICES = 5;
/** How many nodes are drained at a time, and how many temporary nodes exist at a time. */
const MAX_CHANGING_NODES = 2;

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

class Churn {
  readonly changes: Record<string, number> = {};
  private readonly rng = new Rng("soak");
  private readonly drained: string[] = [];
  private readonly temporaryNodes: { name: string; fleet: Child }[] = [];
  private turn = 0;

  constructor(
    private readonly lab: Lab,
    private readonly nomad: Nomad,
    private readonly nodeIds: string[],
  ) {}

  async next(): Promise<void> {
    this.turn += 1;
    const kinds = ["deploy", "deploy", "deploy", "deploy", "batch", "batch", "batch", "drain", "addNode"] as const;
    const kind = this.turn % CHANGES_PER_GC === 0 ? "collect" : this.rng.pick(kinds);
    await this[kind]();
    this.changes[kind] = (this.changes[kind] ?? 0) + 1;
  }

  private deploy(): Promise<void> {
    const name = `churn-${this.rng.between(1, SERVICES)}`;
    const count = this.rng.between(2, 8);
    const rollout = { MinHealthyTime: SECOND, MaxParallel: 4 };
    const overrides = { group: { Update: rollout }, task: { Env: { TURN: `${this.turn}` } } };
    return this.nomad.register(service(name, count, 32, overrides));
  }

  /** Registers a batch job. Each has a new name, so that a cache keyed by name would show as a memory leak. */
  private batch(): Promise<void> {
    const job = { Type: "batch", Meta: { "lab.tasks": "finish" } };
    const overrides = { job, group: { Update: undefined, Migrate: undefined } };
    return this.nomad.register(service(`batch-${this.turn}`, this.rng.between(1, 6), 32, overrides));
  }

  private async drain(): Promise<void> {
    const eligible = this.nodeIds.filter((id) => !this.drained.includes(id));
    // Drain the first node first. Its page has viewers, and in a large cluster a random choice might never pick it.
    const id = this.drained.length ? this.rng.pick(eligible) : eligible[0];
    await this.nomad.api(`node/${id}/drain`, { DrainSpec: { Deadline: 5 * SECOND } });
    this.drained.push(id);
    if (this.drained.length > MAX_CHANGING_NODES)
      await this.nomad.api(`node/${this.drained.shift()}/drain`, { DrainSpec: null, MarkEligible: true });
  }

  /** Adds a temporary node, and purges the oldest one. */
  private async addNode(): Promise<void> {
    const name = `temporary-${this.turn}`;
    const fleet = this.lab.stopOnCleanup(this.nomad.startFleet([{ name }], 3000));
    await fleet.waitForOutput(/^ready:/m);
    this.temporaryNodes.push({ name, fleet });
    for (const oldest of this.temporaryNodes.splice(0, this.temporaryNodes.length - MAX_CHANGING_NODES)) {
      await oldest.fleet.stop();
      await this.nomad.purgeNode(oldest.name);
    }
  }

  private collect(): Promise<void> {
    return this.nomad.collectGarbage();
  }
}

/** Fails if a viewer is disconnected or misses a patch, or if the mirror does not equal Nomad at the end. */
export async function soak(lab: Lab, nomad: Nomad, server: Server, options: SoakOptions): Promise<SoakResult> {
  const nodes = (await nomad.nodes()).toSorted((a, b) => a.Name.localeCompare(b.Name));
  const links = ["/", "/placement", "/coverage", "/jobs/default/churn-1", `/nodes/${nodes[0].Name}`];
  await waitUntilReady(server.url, { timeout: options.syncTimeout });
  const viewers: Viewer[] = [];
  while (viewers.length < VIEWERS)
    viewers.push(await Viewer.open(lab, server, links[viewers.length % links.length], true));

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
