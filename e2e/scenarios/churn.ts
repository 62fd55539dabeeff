// Seeded changes to a cluster: deployments, batch jobs, drains, and nodes that come and go.

import type { Lab } from "../support/fixtures.ts";
import { type Nomad, SECOND, service } from "../support/nomad.ts";
import type { Child } from "../support/process.ts";
import { Rng } from "../support/rng.ts";

const CHANGES_PER_GC = 30;
const SERVICES = 5;
/** How many nodes are drained at a time, and how many temporary nodes exist at a time. */
const MAX_CHANGING_NODES = 2;

export class Churn {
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
