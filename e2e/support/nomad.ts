// A client for a Nomad cluster that the lab has started, and builders for jobs.

import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { request as secureRequest } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "@playwright/test";
import { Child, type Env, ROOT } from "./process.ts";

export const LAB_DIR = join(ROOT, "e2e/lab");
/** One second in nanoseconds, the unit of durations in Nomad's API. */
export const SECOND = 1e9;
/** The Nomad releases that `need_nomad_releases` in `scripts/tools.sh` installs. */
export const RELEASES = ["1.7.7", "1.9.7", "1.11.3"];

export const nomadBinary = (release: string): string =>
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

export interface AllocWithResources extends AllocStub {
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

  /** The environment variables for mutual TLS. Empty if the cluster does not use TLS. */
  get certificates(): Env {
    if (!this.address.startsWith("https")) return {};
    return {
      NOMAD_CACERT: join(this.dir, "nomad-agent-ca.pem"),
      NOMAD_CLIENT_CERT: join(this.dir, `${this.region}-cli-nomad.pem`),
      NOMAD_CLIENT_KEY: join(this.dir, `${this.region}-cli-nomad-key.pem`),
    };
  }

  /** The address of a real client's agent. */
  clientAddress(number: number): string {
    return this.address.replace(`${this.port}`, `${this.port + 10 + number}`);
  }

  /** Returns a client for server 1, 2 or 3 of the cluster. Call this on the client for server 1. */
  server(number: number): Nomad {
    const address = this.address.replace(/\d+$/, `${this.port + 3 * (number - 1)}`);
    return new Nomad(address, this.dir, this.token, this.region);
  }

  /** Returns the number of the leader, from 1 to 3. */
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

  /** Runs a subcommand of `e2e/lab/cluster`. */
  async cluster(subcommand: string, ...args: string[]): Promise<void> {
    const outcome = await new Child(join(LAB_DIR, "cluster"), [subcommand, this.dir, ...args]).exited;
    expect(outcome.code, outcome.stderr).toBe(0);
  }

  /** Freezes or unfreezes the server or a real client. */
  signal(signal: "SIGSTOP" | "SIGCONT", agent = "server"): void {
    process.kill(Number(readFileSync(join(this.dir, `${agent}.pid`), "utf8")), signal);
  }

  /**
   * Starts simulated clients, described in the format of `e2e/lab/fleet`. The caller waits for "ready", and stops the
   * process.
   */
  startFleet(nodes: object[], seconds = 600): Child {
    const file = join(this.dir, `nodes-${crypto.randomUUID()}.json`);
    writeFileSync(file, JSON.stringify(nodes));
    return new Child(join(LAB_DIR, "fleet"), [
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
   * Registers a new version while the previous deployment may still be finishing. If that deployment succeeds just
   * after the registration, Nomad makes the old version current again. So this retries until the new one stays.
   */
  async update(job: Job): Promise<void> {
    const query = `?namespace=${job.Namespace ?? "default"}`;
    await expect(async () => {
      const sent = await this.api<{ EvalID: string; JobModifyIndex: number }>(`jobs${query}`, { Job: job });
      // Nomad runs a job's evaluations in order, so all earlier ones are done when this one is.
      const status = async () => (await this.api<{ Status: string }>(`evaluation/${sent.EvalID}${query}`)).Status;
      await expect.poll(status, { intervals: [20, 100] }).not.toBe("pending");
      expect(await this.api(`job/${job.ID}${query}`)).toMatchObject({ JobModifyIndex: sent.JobModifyIndex });
    }).toPass({ timeout: 60_000 });
  }

  /** Registers a job, and waits until `count` allocations are healthy and its deployment has ended. */
  async deploy(job: Job, count: number): Promise<void> {
    await this.register(job);
    // Until an update has been evaluated, the old allocations could be mistaken for the new ones.
    const pendingFilter = encodeURIComponent('Status == "pending" and TriggeredBy == "job-register"');
    const evaluations = () => this.api<{ JobID: string }[]>(`evaluations?namespace=*&filter=${pendingFilter}`);
    await expect.poll(async () => (await evaluations()).filter(({ JobID }) => JobID === job.ID)).toEqual([]);
    await expect.poll(async () => (await this.healthyNodes(job.ID)).length, { timeout: 90_000 }).toBe(count);
    const deployments = () => this.api<{ JobID: string; Status: string }[]>("deployments?namespace=*");
    await expect
      .poll(async () => (await deployments()).filter((d) => d.JobID === job.ID && d.Status === "running"), {
        timeout: 90_000,
      })
      .toEqual([]);
  }

  /** Registers a version of a job, waits until its deployment has this status, and returns the deployment's ID. */
  async deployUntil(job: Job, status: string): Promise<string> {
    await this.register(job);
    const latest = () =>
      this.api<{ ID: string; Status: string; JobVersion: number } | null>(`job/${job.ID}/deployment`);
    const { Version } = await this.api<{ Version: number }>(`job/${job.ID}`);
    await expect.poll(latest, { timeout: 90_000 }).toMatchObject({ Status: status, JobVersion: Version });
    return (await latest())?.ID ?? "";
  }

  /** Waits until no evaluation is pending, except those that are scheduled for later. */
  async waitForEvaluations(): Promise<void> {
    const pending = encodeURIComponent('Status == "pending"');
    const isDueNow = (evaluation: { WaitUntil: string | null }) => !evaluation.WaitUntil?.startsWith("2");
    const dueEvaluations = async () =>
      (await this.api<{ WaitUntil: string | null }[]>(`evaluations?namespace=*&filter=${pending}`)).filter(isDueNow);
    await expect.poll(dueEvaluations, { timeout: 120_000 }).toEqual([]);
  }

  /** Waits until an evaluation of the job has failed to place an allocation. */
  async waitForPlacementFailure(job: string): Promise<void> {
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

  /** Starts a drain. With a deadline of -1, Nomad stops all allocations on the node at once. */
  async drain(name: string, Deadline = 300 * SECOND): Promise<void> {
    await this.api(`node/${await this.nodeId(name)}/drain`, { DrainSpec: { Deadline } });
  }

  async purgeNode(name: string): Promise<void> {
    await this.api(`node/${await this.nodeId(name)}/purge`, {});
  }

  /** Makes Nomad garbage-collect everything that has ended, however recently. */
  async collectGarbage(): Promise<void> {
    await this.api("system/gc", {});
  }

  /** Changes some of the scheduler's settings. */
  async configureScheduler(settings: object): Promise<void> {
    const path = "operator/scheduler/configuration";
    await this.api(path, { ...(await this.api<{ SchedulerConfig: object }>(path)).SchedulerConfig, ...settings });
  }

  async ineligibleNodes(): Promise<string[]> {
    return (await this.nodes())
      .filter((node) => node.SchedulingEligibility !== "eligible")
      .map((node) => node.Name)
      .sort();
  }

  async allocs(...jobs: string[]): Promise<AllocStub[]> {
    return (await this.api<AllocStub[]>("allocations?namespace=*")).filter((alloc) => jobs.includes(alloc.JobID));
  }

  allocsWithResources(): Promise<AllocWithResources[]> {
    return this.api("allocations?resources=true&task_states=false");
  }

  /** Returns the sorted node names of the jobs' running allocations. A service's allocation must also be healthy. */
  async healthyNodes(...jobs: string[]): Promise<string[]> {
    const isRunning = (alloc: AllocStub) =>
      alloc.ClientStatus === "running" && alloc.DesiredStatus === "run" && alloc.DeploymentStatus?.Healthy !== false;
    const hasPassedHealthCheck = (alloc: AllocStub & { JobType?: string }) =>
      alloc.JobType !== "service" || alloc.DeploymentStatus?.Healthy === true;
    return (await this.allocs(...jobs))
      .filter((alloc) => isRunning(alloc) && hasPassedHealthCheck(alloc))
      .map((alloc) => alloc.NodeName)
      .sort();
  }

  /** Creates a token, with one policy for each string of HCL rules. */
  createToken(...rules: string[]): Promise<string> {
    return this.createExpiringToken(undefined, ...rules);
  }

  /** Creates a token that expires after a duration such as `5m`. */
  createExpiringToken(ExpirationTTL: string | undefined, ...rules: string[]): Promise<string> {
    return this.createTokenWithFields({ ExpirationTTL }, ...rules);
  }

  /** Creates a token with extra fields, such as `Name`. */
  async createTokenWithFields(fields: object, ...rules: string[]): Promise<string> {
    const policies = rules.map((Rules) => ({ Name: `policy-${crypto.randomUUID()}`, Rules }));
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
  async runCli(...args: string[]): Promise<string> {
    const { code, stdout, stderr } = await new Child("nomad", args, this.env).exited;
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  }
}

/** Reads one of the ACL policies in `deploy`. */
export const readPolicy = (name: string): string => readFileSync(join(ROOT, "deploy", `${name}.policy.hcl`), "utf8");

export interface Job {
  ID: string;
  Namespace?: string;
  [field: string]: unknown;
}

/** A loopback address that only the tasks of one real client use, so that their dynamic ports are always free. */
export const CLIENT_ADDRESS = "${meta.unique.loopback}";

interface JobOverrides {
  job?: object;
  group?: object;
  task?: object;
}

/** Builds a service whose task sleeps for ten minutes. `path` is `id` or `namespace:id`. */
export function service(path: string, count: number, memory: number, overrides: JobOverrides = {}): Job {
  const [ID, Namespace] = path.split(":").reverse();
  const task = {
    Name: "main",
    Driver: "raw_exec",
    Config: { command: "sleep", args: ["600"] },
    Resources: { CPU: 100, MemoryMB: memory },
    ...overrides.task,
  };
  const rollout = { MinHealthyTime: SECOND, MaxParallel: 1 };
  const group = { Name: "main", Count: count, Tasks: [task], Update: rollout, Migrate: rollout, ...overrides.group };
  return { ID, Namespace, Type: "service", TaskGroups: [group], ...overrides.job };
}

/** Returns the overrides that constrain a job to one node. */
export const onNode = (node: string): JobOverrides => ({
  job: { Constraints: [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: node }] },
});

export function systemJob(path: string, memory: number, overrides: JobOverrides = {}): Job {
  const group = { Migrate: undefined, ...overrides.group };
  return service(path, 1, memory, { ...overrides, group, job: { Type: "system", ...overrides.job } });
}
