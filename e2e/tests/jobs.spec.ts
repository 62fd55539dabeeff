// Tests the list of jobs, and the search for them, on an untidy cluster.

import { expect, test } from "../support/fixtures.ts";
import { service, systemJob } from "../support/nomad.ts";
import { auditPage, download, headline, panel, saveScreenshots, tableRows } from "../support/pages.ts";

test("every job is listed, sorted, filtered, exported and found", async ({ lab, page }) => {
  const nomad = await lab.startNomad();
  const { url } = await lab.serve(nomad.env);
  await page.goto(`${url}/jobs`);
  await expect(headline(page)).toHaveText("There are no jobs");
  await saveScreenshots(page, "jobs-empty");

  const drivers = { docker: "healthy", raw_exec: "healthy" };
  await lab.addNodes(nomad, { name: "a", drivers }, { name: "b", datacenter: "dc2" });
  const mount = { Driver: "docker", Config: { image: "example.invalid/db:1", volumes: ["/srv/db:/var/lib/db"] } };
  const distinctHosts = [{ Operand: "distinct_hosts" }];
  const batch = {
    job: { Type: "batch", Meta: { "lab.tasks": "finish" } },
    group: { Update: undefined, Migrate: undefined },
  };
  await Promise.all([
    nomad.deploy(service("web-10", 2, 300, { job: { Name: "Storefront", Constraints: distinctHosts } }), 2),
    nomad.deploy(service("web-9", 1, 100), 1),
    nomad.deploy(service("shop:db", 1, 1000, { task: mount }), 1),
    nomad.deploy(systemJob("agent", 64), 2),
    nomad.register(service("huge", 2, 9000)),
    nomad.register(service("backup", 1, 50, batch)),
  ]);
  const jobs = panel(page, "Jobs");
  const names = jobs.getByRole("rowheader").getByRole("link");
  const rows = async () =>
    (await tableRows(jobs)).map((row) => [...row.slice(0, 6), row[9]].join("|").replace(/\s+/g, " "));

  await jobs.getByRole("link", { name: "Job", exact: true }).click();
  await expect
    .poll(rows)
    .toEqual([
      "agent|system|2 of 2|2|2|128|no",
      "backup|batch · finished|0|0|0|0|",
      "huge 2 not placed|service|0 of 2|0|0|0|",
      "web-9|service|1 of 1|1|1|100|with consent: downtime",
      "web-10 Storefront|service|2 of 2|2|2|600|yes",
      expect.stringMatching(/^shop\/db\|service\|1 of 1\|1\|1\|1,000\|with consent: .*data/),
    ]);
  await expect(panel(page, "Totals by namespace").getByRole("listitem")).toHaveText([
    /^default\s*5 jobs, 5 allocations\s*828 MB allocated/,
    /^shop\s*1 job, 1 allocation\s*1,000 MB allocated/,
  ]);
  await auditPage(page, "jobs");

  await test.step("the order and the filter are in the URL, and apply to the CSV", async () => {
    await jobs.getByRole("link", { name: "MB allocated" }).click();
    await page.getByLabel("Filter").pressSequentially("web");
    await expect(page).toHaveURL(`${url}/jobs?filter=web&sort=-memory`);
    await page.reload();
    await expect(names).toHaveText(["web-10", "web-9"]);
    const csv = (await download(page.getByText("Export CSV"))).trim().split("\r\n");
    expect(csv.map((line) => line.replaceAll('"', "").split(",")[1])).toEqual(["Job", "web-10", "web-9"]);
  });

  await test.step("search finds a job by its name and by its path, and a batch job that has finished", async () => {
    for (const [text, job] of Object.entries({ storefront: "web-10", "default/web-9": "web-9", backup: "backup" })) {
      await page.getByRole("button", { name: "Search", exact: true }).click();
      await page.getByRole("combobox", { name: "Name or ID" }).fill(text);
      await page.keyboard.press("Enter");
      await expect(page).toHaveURL(`${url}/jobs/default/${job}`);
    }
  });

  await test.step("a parameterized job's page lists its launches, also when they have finished", async () => {
    await nomad.register(service("report", 1, 50, { ...batch, job: { ...batch.job, ParameterizedJob: {} } }));
    await page.goto(`${url}/jobs/default/report`);
    await expect(headline(page)).toHaveText("report runs nothing now");
    await nomad.api("job/report/dispatch", {});
    await expect(panel(page, "Allocations").getByRole("rowheader")).toHaveText([/^report\/dispatch-.*complete$/]);
    await auditPage(page, "job-launches");
  });
});
