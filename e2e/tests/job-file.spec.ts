// Tests the what-if for a job file, by registering the same file with a real Nomad.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { JobFileReport } from "../support/api-types.ts";
import { type Lab, expect, expectExitCode, test } from "../support/fixtures.ts";
import { type Nomad, RELEASES, nomadBinary, onNode, readPolicy, service, systemJob } from "../support/nomad.ts";
import { auditPage, headline, saveScreenshots, signIn } from "../support/pages.ts";
import { type Env, ROOT } from "../support/process.ts";

const FILE = join(ROOT, "e2e/cases/web.nomad.hcl");

/** An allocation of the file fits on `a` and on `b`. It would fit on `c` but for its sidecar. */
async function startCluster(lab: Lab, settings = {}): Promise<Nomad> {
  const nomad = await lab.startNomad(0, { PREEMPT: "false", ...settings });
  await lab.addNodes(nomad, "a", { name: "b", datacenter: "dc2" }, "c");
  await nomad.deploy(service("filler", 1, 2100, onNode("c")), 1);
  return nomad;
}

for (const release of RELEASES) {
  test(`Nomad ${release} leaves as many allocations of a job file unplaced as predicted`, async ({ lab }) => {
    const nomad = await startCluster(lab, { NOMAD: nomadBinary(release), ACL: "true" });
    const env: Env = { ...nomad.env, NOMAD_TOKEN: await nomad.createToken(readPolicy("view")), PLIMSOLL_LOG: "trace" };
    let output = "";
    const unplaced = async (args: string[], input = "") => {
      const { code, stdout, stderr } = await lab.run(["what-if", "--json", "--job-file", ...args], env, input);
      output += stdout + stderr;
      expect(stdout, stderr).not.toBe("");
      const { fits, groups } = JSON.parse(stdout) as JobFileReport;
      expect(code).toBe(fits ? 0 : 1);
      return groups[0].unplaced;
    };
    const variables = ["-var", "count=3", "-var", 'password=s3cr3t "${a}" \\ flag'];
    expect(await unplaced([FILE, "-var=count=2"])).toBe(0);
    expect(await unplaced([FILE, "--var", "count=2", "--var", 'datacenters=["dc2"]'])).toBe(1);
    expect(await unplaced([FILE, ...variables])).toBe(1);
    const json = await nomad.runCli("job", "run", "-output", ...variables, FILE);
    expect(await unplaced(["-"], json)).toBe(1);

    await nomad.api("jobs", JSON.parse(json));
    await nomad.waitForPlacementFailure("web");
    await expect.poll(() => nomad.healthyNodes("web")).toEqual(["a", "b"]);
    expect(await unplaced([FILE, "-var=count=2"]), "the job's own allocations are replaced").toBe(0);

    env.NOMAD_NAMESPACE = "other";
    expect(await unplaced([FILE, "-var=count=2"]), "in another namespace, it is another job").toBe(2);
    expect(
      await unplaced(
        ["-", "-var=count=2"],
        readFileSync(FILE, "utf8").replace('job "web" {', '$&\nnamespace = "default"'),
      ),
    ).toBe(0);

    const agent = systemJob("agent", 1000, { task: { Resources: { MemoryMB: 1997 } } });
    expect(await unplaced(["-"], JSON.stringify(agent))).toBe(3);
    await nomad.register(agent);
    await nomad.waitForPlacementFailure("agent");
    expect(await nomad.allocs("agent")).toEqual([]);
    expect(output.match(/.{0,60}s3cr3t.{0,30}/g)).toBeNull();
  });
}

test("a file that Nomad cannot parse gets the cause and its line", async ({ lab }) => {
  const nomad = await startCluster(lab);
  const source = readFileSync(FILE, "utf8");
  const mistakes: [string, string[], RegExp][] = [
    [source.replace("memory =", "memroy ="), [], /:53,.*memroy/],
    [source.replace('job "web" {', 'job "web"'), [], /:17,/],
    [source.replace("default = 1", ""), [], /variable.*count/i],
    [source, ["-var", "count=many"], /number/],
    [source, ["-var", "cuont=3"], /no variable named cuont/],
    [source, ["-var", "memory=64"], /no variable named memory/],
    [source.replace("var.password", 'file("key")'), [], /it reads other files/],
  ];
  for (const [text, args, cause] of mistakes) {
    const result = await lab.run(["what-if", "--job-file", "-", ...args], nomad.env, text);
    expectExitCode(result, 2);
    expect(result.stderr).toMatch(cause);
    expect(result.stderr).not.toContain("s3cr3t");
  }
});

test("the page checks a job file, which never reaches its URL or the log", async ({ lab, page, browserConsole }) => {
  browserConsole.allow(/status of 403/);
  const nomad = await startCluster(lab);
  const { url, child } = await lab.serve({ ...nomad.env, PLIMSOLL_LOG: "trace" });
  await page.goto(`${url}/what-if`);
  await page.getByRole("link", { name: "Job file" }).click();
  await expect(headline(page)).toHaveText("Would this job fit, or cover every node?");
  await page.getByLabel("Open a job file").setInputFiles(FILE);
  await expect(page.getByLabel("HCL or JSON")).toHaveValue(/job "web"/);
  await page.getByLabel("Variables").fill("count=3");
  await page.getByRole("button", { name: "Check the job" }).click();
  await expect(page.getByRole("alert").filter({ hasText: "it requires an operator" })).toBeVisible();
  await saveScreenshots(page, "job-file-refused");

  await signIn(page);
  await page.getByRole("button", { name: "Check the job" }).click();
  await expect(headline(page)).toHaveText("web would not fit: 1 of 3 allocations would be blocked");
  await auditPage(page, "job-file");
  expect(page.url() + child.stdout + child.stderr).not.toContain("s3cr3t");
});
