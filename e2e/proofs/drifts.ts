// The ways in which a cluster under `spread` drifts, each played in a node pool of its own.

import { type Lab, expect } from "../support/fixtures.ts";
import { type AllocStub, type Job, type Nomad, SECOND, service } from "../support/nomad.ts";
import { Child } from "../support/process.ts";

/** `nomad job restart` leaves blocking queries behind, which count against the limit on connections. */
export const RESTARTABLE = { ALGORITHM: "spread", CONNECTIONS: "0" };

const APART = { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] };
/** At least one stop in three leaves its node, while the others are empty enough to score above zero. */
const MOST_STOPS = 90;

export class Pool {
  readonly nodes: string[] = [];
  private readonly fleets = new Map<string, Child>();
  private readonly jobs = new Map<string, number>();

  constructor(
    private readonly lab: Lab,
    private readonly nomad: Nomad,
    readonly name: string,
    /** Of each copy, in MB. */
    private readonly memory = 400,
  ) {}

  /** Each is played by a process of its own, so that it can go down alone. */
  async grow(count: number): Promise<void> {
    const names = Array.from({ length: count }, (_, index) => `${this.name}-${this.nodes.length + index + 1}`);
    this.nodes.push(...names);
    await Promise.all(names.map((name) => this.boot(name)));
  }

  job(name: string, count: number, group: object = {}): Job {
    const pace = { MinHealthyTime: SECOND, MaxParallel: count };
    const job = service(`${this.name}-${name}`, count, this.memory, {
      job: { NodePool: this.name },
      group: { Update: pace, Migrate: pace, ...group },
    });
    this.jobs.set(job.ID, count);
    return job;
  }

  /** Three services with one copy on every node, by a rule that is then taken out again. */
  async fill(group: object = {}): Promise<void> {
    for (const rules of [{ ...group, ...APART }, group]) {
      const jobs = ["api", "mail", "web"].map((name) => this.job(name, this.nodes.length, rules));
      await Promise.all(jobs.map((job) => this.nomad.deploy(job, this.nodes.length)));
    }
  }

  /** Of healthy copies, on each node. */
  async counts(): Promise<number[]> {
    const hosts = await this.nomad.healthy(...this.jobs.keys());
    return this.nodes.map((node) => hosts.filter((host) => host === node).length);
  }

  async settle(): Promise<void> {
    const all = async () => (await this.counts()).reduce((sum, count) => sum + count);
    await expect.poll(all, { intervals: [200] }).toBe([...this.jobs.values()].reduce((sum, count) => sum + count));
  }

  async rebootInTurn(): Promise<void> {
    for (const [place, name] of this.nodes.entries()) {
      await this.fleets.get(name)?.stop();
      await expect.poll(async () => (await this.counts())[place], { timeout: 90_000, intervals: [500] }).toBe(0);
      await this.settle();
      await this.boot(name);
    }
  }

  /** As operators run it. */
  async command(...args: string[]): Promise<void> {
    const { code, stdout, stderr } = await this.lab.own(new Child("nomad", args, this.nomad.env)).ended;
    expect(code, stdout + stderr).toBe(0);
  }

  async restartEveryJob(): Promise<void> {
    for (const job of this.jobs.keys()) {
      await this.command("job", "restart", "-reschedule", "-yes", "-batch-size=100%", job);
      await this.settle();
    }
  }

  /** Stops the copies on the last node, one after the other, until it has none or `most` have been stopped. */
  async restartOnLastNode(most = MOST_STOPS): Promise<void> {
    const isThere = (alloc: AllocStub) => alloc.NodeName === this.nodes.at(-1) && alloc.DesiredStatus === "run";
    for (let stops = 0; stops < most; stops++) {
      const copy = (await this.nomad.api<AllocStub[]>("allocations")).find(isThere);
      if (!copy) return;
      await this.nomad.api(`allocation/${copy.ID}/stop`, {});
      const status = async () => (await this.nomad.api<AllocStub>(`allocation/${copy.ID}`)).ClientStatus;
      await expect.poll(status, { intervals: [200] }).toBe("complete");
      await this.settle();
    }
  }

  private async boot(name: string): Promise<void> {
    this.fleets.set(name, await this.lab.join(this.nomad, { name, pool: this.name }));
  }
}
