// Seeded churn under the eyes of many viewers. The churn takes away as much as it adds, so memory has no cause to grow.

import { setTimeout as delay } from "node:timers/promises";
import { Dice } from "../differential/dice.ts";
import { quantile } from "../support/figures.ts";
import { type Lab, type Server, expect, untilReady } from "../support/fixtures.ts";
import { expectMirrored } from "../support/mirror.ts";
import { type Nomad, SECOND, service } from "../support/nomad.ts";
import type { Child } from "../support/process.ts";
import { Viewer } from "../support/viewer.ts";

const VIEWERS = 200;
/** Milliseconds from one change to the next, unless Nomad takes longer. */
const PACE = 500;
const CHANGES_PER_COLLECTION = 30;
const SERVICES = 5;
/** How many nodes are drained at a time, and how many have come to go again. */
const IN_FLUX = 2;

export interface Soaked {
  /** The server's resident memory after each change. */
  samples: { minute: number; mib: number }[];
  /** By kind. */
  changes: Record<string, number>;
  viewers: Viewer[];
}

class Churn {
  readonly changes: Record<string, number> = {};
  private readonly dice = new Dice("soak");
  private readonly drained: string[] = [];
  private readonly guests: { name: string; fleet: Child }[] = [];
  private turn = 0;

  constructor(
    private readonly lab: Lab,
    private readonly nomad: Nomad,
    private readonly nodeIds: string[],
  ) {}

  async next(): Promise<void> {
    const kinds = ["deploy", "deploy", "deploy", "deploy", "batch", "batch", "batch", "drain", "guest"] as const;
    const kind = ++this.turn % CHANGES_PER_COLLECTION === 0 ? "collect" : this.dice.pick(kinds);
    await this[kind]();
    this.changes[kind] = (this.changes[kind] ?? 0) + 1;
  }

  private deploy(): Promise<void> {
    const [name, count] = [`churn-${this.dice.between(1, SERVICES)}`, this.dice.between(2, 8)];
    const pace = { MinHealthyTime: SECOND, MaxParallel: 4 };
    const extras = { group: { Update: pace }, task: { Env: { TURN: `${this.turn}` } } };
    return this.nomad.register(service(name, count, 32, extras));
  }

  /** Each has a new name, so that whatever is kept by name would pile up. */
  private batch(): Promise<void> {
    const job = { Type: "batch", Meta: { "lab.tasks": "finish" } };
    const extras = { job, group: { Update: undefined, Migrate: undefined } };
    return this.nomad.register(service(`batch-${this.turn}`, this.dice.between(1, 6), 32, extras));
  }

  private async drain(): Promise<void> {
    const open = this.nodeIds.filter((id) => !this.drained.includes(id));
    // The first node's page has viewers, and in a large cluster chance would never touch it.
    const id = this.drained.length ? this.dice.pick(open) : open[0];
    await this.nomad.api(`node/${id}/drain`, { DrainSpec: { Deadline: 5 * SECOND } });
    if (this.drained.push(id) > IN_FLUX)
      await this.nomad.api(`node/${this.drained.shift()}/drain`, { DrainSpec: null, MarkEligible: true });
  }

  private async guest(): Promise<void> {
    const name = `guest-${this.turn}`;
    const fleet = this.lab.own(this.nomad.fleet([{ name }], 3000));
    await fleet.printed(/^ready:/m);
    this.guests.push({ name, fleet });
    for (const oldest of this.guests.splice(0, this.guests.length - IN_FLUX)) {
      await oldest.fleet.stop();
      await this.nomad.purgeNode(oldest.name);
    }
  }

  private collect(): Promise<void> {
    return this.nomad.collectGarbage();
  }
}

/** Fails if a viewer is lost or misled, or if the mirror does not equal Nomad within `settling` ms of the end. */
export async function soak(lab: Lab, nomad: Nomad, server: Server, minutes: number, settling: number): Promise<Soaked> {
  const nodes = (await nomad.nodes()).toSorted((a, b) => a.Name.localeCompare(b.Name));
  const links = ["/", "/placement", "/coverage", "/jobs/default/churn-1", `/nodes/${nodes[0].Name}`];
  await untilReady(server.url, { timeout: settling });
  const viewers: Viewer[] = [];
  while (viewers.length < VIEWERS)
    viewers.push(await Viewer.open(lab, server, links[viewers.length % links.length], true));

  const ids = nodes.map(({ ID }) => ID);
  const [churn, began] = [new Churn(lab, nomad, ids), performance.now()];
  const minute = () => (performance.now() - began) / 60_000;
  const samples: Soaked["samples"] = [];
  while (minute() < minutes) {
    await Promise.all([churn.next(), delay(PACE)]);
    samples.push({ minute: minute(), mib: server.child.memory });
  }

  await expectMirrored(lab, server, nomad, settling);
  const count = (which: (viewer: Viewer) => boolean) => viewers.filter(which).length;
  const faults = () => ({
    disconnected: count((viewer) => !viewer.isConnected),
    misled: count((viewer) => viewer.gaps > 0),
    neverPatched: count((viewer) => viewer.patches === 0),
    behindTheirPage: viewers.filter((viewer, index) => viewer.revision !== viewers[index % links.length].revision)
      .length,
  });
  await expect.poll(faults, "viewers").toEqual({ disconnected: 0, misled: 0, neverPatched: 0, behindTheirPage: 0 });
  return { samples, changes: churn.changes, viewers };
}

/** The median memory in each of `count` equal windows of the run. */
export function byWindow({ samples }: Soaked, count: number): number[] {
  const length = (samples.at(-1)?.minute ?? 0) / count;
  return Array.from({ length: count }, (_, window) => {
    const within = samples.filter(({ minute }) => Math.floor(minute / length) === window);
    return quantile(
      within.map(({ mib }) => mib),
      0.5,
    );
  });
}
