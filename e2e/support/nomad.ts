// A real Nomad, started by the lab's scripts.

import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { request as secureRequest } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "@playwright/test";
import { Child, type Env, ROOT } from "./process.ts";

export const LAB = join(ROOT, "e2e/lab");
export const SECOND = 1e9;
/** Those that `need_nomad_releases` installs. */
export const RELEASES = ["1.7.7", "1.9.7", "1.11.3"];

export const binaryOf = (release: string): string =>
  join(process.env.PLIMSOLL_TOOLS ?? "", `nomad-${release}/bin/nomad`);

export interface NodeStub {
  ID: string;
  Name: string;
  Status: string;
  Drain: boolean;
  SchedulingEligibility: string;
}

export interface AllocStub {
  ID: string;
  Name: string;
  JobID: string;
  JobVersion: number;
  NodeName: string;
  NextAllocation: string;
  ClientStatus: string;
  DesiredStatus: string;
  PreemptedByAllocation: string;
  DeploymentStatus: { Healthy: boolean | null; Canary: boolean } | null;
}

export interface SizedAlloc extends AllocStub {
  NodeID: string;
  AllocatedResources: {
    Tasks: Record<string, { Networks: unknown[] | null }>;
    Shared: { Ports: { HostIP: string; Value: number; IgnoreCollision?: boolean }[] | null };
  };
}

export class Nomad {
  constructor(
    readonly address: string,
    readonly dir: string,
    readonly token = "",
    readonly region = "global",
  ) {}

  get port(): number {
    return Number(new URL(this.address).port);
  }

  get env(): Env {
    return { NOMAD_ADDR: this.address, NOMAD_TOKEN: this.token, ...this.certificates };
  }

  /** None without TLS. */
  get certificates(): Env {
    if (!this.address.startsWith("https")) return {};
    return {
      NOMAD_CACERT: join(this.dir, "nomad-agent-ca.pem"),
      NOMAD_CLIENT_CERT: join(this.dir, `${this.region}-cli-nomad.pem`),
      NOMAD_CLIENT_KEY: join(this.dir, `${this.region}-cli-nomad-key.pem`),
    };
  }

  /** The address of a real client's agent. */
  agent(number: number): string {
    return this.address.replace(`${this.port}`, `${this.port + 10 + number}`);
  }

  /** The same cluster, by way of one of its three servers. This must be the first. */
  server(number: number): Nomad {
    const address = this.address.replace(/\d+$/, `${this.port + 3 * (number - 1)}`);
    return new Nomad(address, this.dir, this.token, this.region);
  }

  /** The number of the server that leads. */
  async leader(): Promise<number> {
    const rpcPort = Number((await this.api<string>("status/leader")).split(":")[1]);
    return (rpcPort - 1 - this.port) / 3 + 1;
  }

  async api<T>(path: string, body?: unknown, method = body === undefined ? "GET" : "PUT"): Promise<T> {
    const [ca, cert, key] = Object.values(this.certificates).map((file) => readFileSync(file));
    const options = { method, headers: { "X-Nomad-Token": this.token }, agent: false, ca, cert, key };
    const sent = (ca ? secureRequest : request)(`${this.address}/v1/${path}`, options).end(JSON.stringify(body));
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    const reply = await text(response);
    if ((response.statusCode ?? 500) >= 300) throw new Error(`${method} ${path}: ${response.statusCode} ${reply}`);
    return JSON.parse(reply || "null") as T;
  }

  /** Runs a verb of the lab's `cluster` script. */
  async cluster(verb: string, ...args: string[]): Promise<void> {
    const outcome = await new Child(join(LAB, "cluster"), [verb, this.dir, ...args]).ended;
    expect(outcome.code, outcome.stderr).toBe(0);
  }

  /** Freezes the server or a real client, or lets it go on. */
  signal(signal: "SIGSTOP" | "SIGCONT", agent = "server"): void {
    process.kill(Number(readFileSync(join(this.dir, `${agent}.pid`), "utf8")), signal);
  }

  /** Plays simulated clients, as `fleet` describes them. The caller waits for "ready", and stops it. */
  fleet(nodes: object[], seconds = 600): Child {
    const file = join(this.dir, `nodes-${crypto.randomUUID()}.json`);
    writeFileSync(file, JSON.stringify(nodes));
    return new Child(join(LAB, "fleet"), [
      `127.0.0.1:${this.port + 1}`,
      "--region",
      this.region,
      "--file",
      file,
      "--seconds",
      `${seconds}`,
    ]);
  }

  async register(job: Job): Promise<void> {
    const namespace = job.Namespace ?? "default";
    if (namespace !== "default") await this.api(`namespace/${namespace}`, { Name: namespace });
    await this.api(`jobs?namespace=${namespace}`, { Job: job });
  }

  /**
   * Registers a new version while the deployment of the last one may be ending. If that succeeds a moment after the
   * registration, Nomad makes its version the current one again, so the new one is registered until it stays.
   */
  async update(job: Job): Promise<void> {
    const query = `?namespace=${job.Namespace ?? "default"}`;
    await expect(async () => {
      const sent = await this.api<{ EvalID: string; JobModifyIndex: number }>(`jobs${query}`, { Job: job });
      // A job's evaluations take turns, so no earlier one is left after this.
      const status = async () => (await this.api<{ Status: string }>(`evaluation/${sent.EvalID}${query}`)).Status;
      await expect.poll(status, { intervals: [20, 100] }).not.toBe("pending");
      expect(await this.api(`job/${job.ID}${query}`)).toMatchObject({ JobModifyIndex: sent.JobModifyIndex });
    }).toPass({ timeout: 60_000 });
  }

  /** Registers a job, and waits until `count` copies are healthy and no deployment of it is running. */
  async deploy(job: Job, count: number): Promise<void> {
    await this.register(job);
    // Until an update has been evaluated, its old copies look like its result.
    const unevaluated = encodeURIComponent('Status == "pending" and TriggeredBy == "job-register"');
    const evaluations = () => this.api<{ JobID: string }[]>(`evaluations?namespace=*&filter=${unevaluated}`);
    await expect.poll(async () => (await evaluations()).filter(({ JobID }) => JobID === job.ID)).toEqual([]);
    await expect.poll(async () => (await this.healthy(job.ID)).length, { timeout: 90_000 }).toBe(count);
    const deployments = () => this.api<{ JobID: string; Status: string }[]>("deployments?namespace=*");
    await expect
      .poll(async () => (await deployments()).filter((d) => d.JobID === job.ID && d.Status === "running"), {
        timeout: 90_000,
      })
      .toEqual([]);
  }

  /** Registers a version of a job, and waits until its deployment has this status. */
  async deployUntil(job: Job, status: string): Promise<string> {
    await this.register(job);
    const latest = () =>
      this.api<{ ID: string; Status: string; JobVersion: number } | null>(`job/${job.ID}/deployment`);
    const { Version } = await this.api<{ Version: number }>(`job/${job.ID}`);
    await expect.poll(latest, { timeout: 90_000 }).toMatchObject({ Status: status, JobVersion: Version });
    return (await latest())?.ID ?? "";
  }

  /** Waits until no evaluation is in line. */
  async untilEvaluated(): Promise<void> {
    const pending = encodeURIComponent('Status == "pending"');
    const timeless = (evaluation: { WaitUntil: string | null }) => !evaluation.WaitUntil?.startsWith("2");
    const inLine = async () =>
      (await this.api<{ WaitUntil: string | null }[]>(`evaluations?namespace=*&filter=${pending}`)).filter(timeless);
    await expect.poll(inLine, { timeout: 120_000 }).toEqual([]);
  }

  /** Waits until Nomad has looked for a node for the job, and found none. */
  async untilUnplaced(job: string): Promise<void> {
    const failed = expect.objectContaining({ FailedTGAllocs: expect.anything() });
    await expect.poll(() => this.api(`job/${job}/evaluations`)).toContainEqual(failed);
  }

  nodes(): Promise<NodeStub[]> {
    return this.api("nodes");
  }

  async nodeId(name: string): Promise<string> {
    const node = (await this.nodes()).find((each) => each.Name === name);
    if (!node) throw new Error(`there is no node ${name}`);
    return node.ID;
  }

  async setEligibility(name: string, Eligibility: "eligible" | "ineligible"): Promise<void> {
    await this.api(`node/${await this.nodeId(name)}/eligibility`, { Eligibility });
  }

  /** With a deadline of -1, all that is left on the node is stopped at once. */
  async drain(name: string, Deadline = 300 * SECOND): Promise<void> {
    await this.api(`node/${await this.nodeId(name)}/drain`, { DrainSpec: { Deadline } });
  }

  async purgeNode(name: string): Promise<void> {
    await this.api(`node/${await this.nodeId(name)}/purge`, {});
  }

  /** Has Nomad collect all that is over, however recent. */
  async collectGarbage(): Promise<void> {
    await this.api("system/gc", {});
  }

  /** Changes some of the scheduler's settings. */
  async configure(settings: object): Promise<void> {
    const path = "operator/scheduler/configuration";
    await this.api(path, { ...(await this.api<{ SchedulerConfig: object }>(path)).SchedulerConfig, ...settings });
  }

  async ineligible(): Promise<string[]> {
    return (await this.nodes())
      .filter((node) => node.SchedulingEligibility !== "eligible")
      .map((node) => node.Name)
      .sort();
  }

  async allocs(...jobs: string[]): Promise<AllocStub[]> {
    return (await this.api<AllocStub[]>("allocations?namespace=*")).filter((alloc) => jobs.includes(alloc.JobID));
  }

  sizedAllocs(): Promise<SizedAlloc[]> {
    return this.api("allocations?resources=true&task_states=false");
  }

  /** The node of each copy that runs, and is not waiting for a verdict on its health. */
  async healthy(...jobs: string[]): Promise<string[]> {
    const good = (alloc: AllocStub) =>
      alloc.ClientStatus === "running" && alloc.DesiredStatus === "run" && alloc.DeploymentStatus?.Healthy !== false;
    const judged = (alloc: AllocStub & { JobType?: string }) =>
      alloc.JobType !== "service" || alloc.DeploymentStatus?.Healthy === true;
    return (await this.allocs(...jobs))
      .filter((alloc) => good(alloc) && judged(alloc))
      .map((alloc) => alloc.NodeName)
      .sort();
  }

  /** A token with a policy for each text of rules. */
  tokenWith(...texts: string[]): Promise<string> {
    return this.tokenFor(undefined, ...texts);
  }

  /** The same, to expire after a time such as `5m`. */
  tokenFor(ExpirationTTL: string | undefined, ...texts: string[]): Promise<string> {
    return this.issue({ ExpirationTTL }, ...texts);
  }

  /** The same, with any fields of a token, such as its `Name`. */
  async issue(fields: object, ...texts: string[]): Promise<string> {
    const policies = texts.map((Rules) => ({ Name: `policy-${crypto.randomUUID()}`, Rules }));
    for (const policy of policies) await this.api(`acl/policy/${policy.Name}`, policy);
    const token = { Type: "client", Policies: policies.map(({ Name }) => Name), ...fields };
    return (await this.api<{ SecretID: string }>("acl/token", token)).SecretID;
  }

  async revoke(token: string): Promise<void> {
    const holder = new Nomad(this.address, this.dir, token, this.region);
    const { AccessorID } = await holder.api<{ AccessorID: string }>("acl/token/self");
    await this.api(`acl/token/${AccessorID}`, undefined, "DELETE");
  }

  /** Runs the `nomad` command, which must succeed. */
  async command(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await new Child("nomad", args, this.env).ended;
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  }
}

/** The rules of a file in `deploy`. */
export const policy = (name: string): string => readFileSync(join(ROOT, "deploy", `${name}.policy.hcl`), "utf8");

export interface Job {
  ID: string;
  Namespace?: string;
  [field: string]: unknown;
}

interface Extras {
  job?: object;
  group?: object;
  task?: object;
}

/** `path` is an ID, or a namespace and an ID with a colon between. Its task sleeps for ten minutes. */
export function service(path: string, count: number, memory: number, extras: Extras = {}): Job {
  const [ID, Namespace] = path.split(":").reverse();
  const task = {
    Name: "main",
    Driver: "raw_exec",
    Config: { command: "sleep", args: ["600"] },
    Resources: { CPU: 100, MemoryMB: memory },
    ...extras.task,
  };
  const pace = { MinHealthyTime: SECOND, MaxParallel: 1 };
  const group = { Name: "main", Count: count, Tasks: [task], Update: pace, Migrate: pace, ...extras.group };
  return { ID, Namespace, Type: "service", TaskGroups: [group], ...extras.job };
}

/** Extras that keep a job to one node. */
export const on = (node: string): Extras => ({
  job: { Constraints: [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: node }] },
});

export function system(path: string, memory: number, extras: Extras = {}): Job {
  const group = { Migrate: undefined, ...extras.group };
  return service(path, 1, memory, { ...extras, group, job: { Type: "system", ...extras.job } });
}
