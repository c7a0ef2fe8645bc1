// A new user's way through the console. Usage: node journey.js SETTINGS_FILE

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { launch, photograph, totp } from "../../support/browser.js";

const given = JSON.parse(readFileSync(process.argv[2], "utf8"));
const { browser, page, problems } = await launch(given.chromium, new URL(given.link).origin);
const EMAIL = "ops@example.com";
const dialog = page.getByRole("dialog");

const shoot = (name) => photograph(page, problems, `${given.folder}/${name}`);
const see = (text, within = page) =>
  within.getByText(text).filter({ visible: true }).first().waitFor();
const press = (name, within = page) =>
  within.getByRole("button", { name, exact: true }).first().click();
const follow = (name) =>
  page
    .getByRole("link", { name, exact: typeof name === "string" })
    .first()
    .click();
const stateIs = (state) => page.locator("h1 .badge", { hasText: state }).waitFor();

async function fill(values, within = page) {
  for (const [label, value] of Object.entries(values))
    await within.getByLabel(label, { exact: true }).first().fill(value);
}

async function submit(verb, values = {}) {
  await fill(values, dialog);
  const asking = await dialog.elementHandle();
  await press(verb, dialog);
  await asking.waitForElementState("hidden");
}

async function makeAccount() {
  await page.goto(given.link);
  await see("Make the first account");
  await shoot("welcome");
  await fill({ Email: EMAIL, Password: given.password });
  await page.keyboard.press("Enter");

  await page
    .getByRole("img", { name: "QR code" })
    .screenshot({ path: `${given.folder}/qr.png`, caret: "initial" });
  const scanned = execFileSync("zbarimg", [
    "--quiet",
    "--raw",
    "--nodbus",
    `${given.folder}/qr.png`,
  ]);
  const key = new URL(scanned.toString().trim()).searchParams.get("secret");
  await shoot("mfa");
  const step = Math.floor(Date.now() / 30000);
  await fill({ "The app's code": totp(key, step) });
  await press("Confirm");
  await see("Keep your recovery codes");
  await shoot("recovery-codes");
  await follow("I have saved them");
  await see("No pipelines yet");
  await shoot("pipelines-empty");
  return () => totp(key, Math.max(step + 1, Math.floor(Date.now() / 30000)));
}

async function startMirror() {
  await follow("New pipeline");
  await press("New connection");
  await shoot("connection-dialog");
  await submit("Save", { Name: "shop", Address: given.source, Password: given.sourcePassword });
  await page.getByRole("radio", { name: /^shop/, checked: true }).waitFor();
  await shoot("wizard-source");
  await press("Next");
  await page.getByRole("checkbox", { name: /^unwanted/ }).uncheck();
  await see("2 of 3 ticked");
  await shoot("wizard-tables");
  await press("Next");
  await page.getByRole("radio", { name: /^warehouse/ }).check();
  await press("Check");
  await see("did not put there");
  await shoot("wizard-findings");
  await page.getByLabel("If a destination table has rows").selectOption("clear");
  await page.getByLabel("If a row is refused").selectOption("dead_letter");
  await press("Check again");
  await see("Both ends are ready");
  await press("Start pipeline");

  await stateIs("streaming");
  const wire = page.locator(".wire text");
  await wire.filter({ hasNotText: new RegExp(`^${await wire.textContent()}$`) }).waitFor();
  await see("of 10 GiB");
  await shoot("pipeline");
}

async function operate() {
  await follow(/^Dead letters/);
  await page.locator("summary", { hasText: "items" }).click();
  await see(given.markup);
  await shoot("dead-letters");
  await press("Verify");
  await see("It reads every row", dialog);
  await submit("Verify");
  await see("items: missing", dialog);
  await shoot("verdict");
  await press("Close");

  await press("Pause");
  await see("copies every table again (2 tables", dialog);
  await shoot("pause-dialog");
  await dialog.getByRole("radio", { name: /^Keep the slot/ }).check();
  await submit("Pause");
  await stateIs("paused");
  await press("Resume");
  await submit("Resume");
  await stateIs("streaming");
}

async function editAsText() {
  await page.goto(new URL("/#/new/text", given.link).href);
  const editor = page.getByLabel("The definition's text");
  const example = (await editor.inputValue())
    .replace("SOURCE_CONNECTION", "shop")
    .replace("[orders]", "[items]")
    .replace("from: orders", "from: items");
  await editor.fill(example.replace("status == 'open'", "id >"));
  await page.keyboard.press("Control+Enter");
  await page.locator(".lines .bad", { hasText: "expr:" }).waitFor();
  await shoot("editor-diagnostics");
  await editor.fill(example.replace("status == 'open'", "id > 0"));
  await press("Preview rows");
  await see(given.markup);
  await shoot("editor-preview");
  await press("Publish");
  await stateIs("streaming");

  await follow("Edit");
  await editor.fill((await editor.inputValue()).replace("id > 0", "id > 1"));
  await press("Publish");
  await follow("Versions");
  await page.locator("ins", { hasText: "id > 1" }).waitFor();
  await shoot("versions");
  await press("Roll back");
  await submit("Roll back");
  await page.locator("ins", { hasText: "id > 0" }).waitFor();
}

async function browseView() {
  await follow("Views");
  await page.getByRole("heading", { name: "Views" }).waitFor();
  await shoot("views");
  await follow("open-orders");
  await see("9007199254740993");
  await press("Add a filter");
  await submit("Add", { Value: "2" });
  await page.locator(".document", { hasText: "9007199254740993" }).waitFor({ state: "detached" });
  await page.locator(".document summary", { hasText: given.markup }).click();
  await shoot("view");
}

async function raiseIncident() {
  await follow("Buckets");
  await press("New bucket");
  await shoot("bucket-dialog");
  await submit("Save", { Name: "hot", Table: "readings", Column: "heat", Highest: "50" });
  await press("New formula");
  await submit("Save", { Table: "readings", Column: "doubled", Formula: "heat * 2.0" });
  await see("oven", page.getByRole("region", { name: "Open incidents" }));
  await shoot("buckets");
  await follow("hot: heat");
  await page.locator(".chart .mark.bad").waitFor();
  await shoot("bucket");
}

async function administer() {
  await follow("Account");
  await press("New token");
  await submit("Create", { Name: given.markup });
  await see(/^trt_/, dialog);
  await press("Close");
  await see(given.markup);
  await shoot("account");
  for (const [name, text] of [
    ["Team", "has no limit"],
    ["Audit", "pipeline.pause"],
    ["Connections", "warehouse"],
    ["Pipelines", "3 in all"],
  ]) {
    await follow(name);
    await see(text);
    await shoot(name.toLowerCase());
  }
  await page.keyboard.press("/");
  await page.keyboard.type("open");
  await see("1 found");
  await follow("open-orders");
  await press("Delete");
  await see("Its slot and publication go", dialog);
  await submit("Delete");
  await see("2 in all");
}

async function logInAgain(nextCode) {
  await press("Log out");
  await fill({ Email: EMAIL, Password: given.password });
  await shoot("login");
  await press("Log in");
  await fill({ Code: nextCode() });
  await press("Continue");
  await see("2 in all");
  await page.getByLabel("Theme").selectOption("dark");
  await page.reload();
  await see("2 in all");
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
}

try {
  const nextCode = await makeAccount();
  for (const part of [startMirror, operate, editAsText, browseView, raiseIncident, administer])
    await part();
  await logInAgain(nextCode);
  assert.deepEqual(problems, []);
} catch (error) {
  console.error(problems, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
