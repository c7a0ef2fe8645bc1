import { call, list, path } from "../api.js";
import { h, patch, valueOf } from "../dom.js";
import { ask, field, labelled, select } from "../parts/forms.js";
import { accessNotice, action, empty, heading, table } from "../parts/widgets.js";

/** @type {Fields} */
export const CONNECTORS = {
  postgres: "PostgreSQL",
  mysql: "MySQL or MariaDB",
  clickhouse: "ClickHouse",
  bigquery: "BigQuery",
  iceberg: "Iceberg REST catalog",
};
export const SOURCES = ["postgres", "mysql", "mariadb"];

/** @type {Fields} */
const EXAMPLES = {
  postgres: "postgres://app@db.example.com:5432/shop",
  mysql: "mysql://app@db.example.com:3306/shop",
  clickhouse: "clickhouse+https://default@warehouse.example.com:8443/shop",
  bigquery: "bigquery://project/dataset",
  iceberg: "iceberg+https://catalog.example.com?warehouse=lake",
};

/** @param {string} connector @param {string} [address] */
function fieldsOf(connector, address) {
  return [
    field(
      "Address",
      "address",
      { placeholder: EXAMPLES[connector], value: address },
      "It must be public and use TLS, unless the operator has allowed its network.",
    ),
    connector === "bigquery"
      ? labelled(
          "Service account key",
          h("textarea", { name: "key", required: true, rows: 4, spellcheck: "false" }),
          "The JSON of its key file. It is never shown again.",
        )
      : connector !== "iceberg" &&
        field(
          "Password",
          "password",
          { type: "password", required: false, autocomplete: "new-password" },
          "It is stored sealed, and never shown again.",
        ),
  ];
}

/** @param {string} address @param {string} [password] */
function withPassword(address, password) {
  if (!password) return address;
  const parts = /^([^/]+:\/\/[^:@/]+)(?::[^@/]*)?(@.*)$/.exec(address);
  if (!parts) throw new Error("With a password, the address needs a user, as in user@host");
  return `${parts[1]}:${encodeURIComponent(password)}${parts[2]}`;
}

/**
 * @param {{projects: string[], connectors?: string[], former?: Connection, onSaved?: (id: string) => unknown}} options
 */
export function editConnection({
  projects,
  connectors = Object.keys(CONNECTORS),
  former,
  onSaved,
}) {
  const details = h("div", null, fieldsOf(former?.connector ?? connectors[0], former?.address));
  /** @param {Event} event */
  const onchange = (event) => patch(details, fieldsOf(valueOf(event)));
  ask({
    title: former ? `Replace ${former.id}` : "New connection",
    verb: "Save",
    body: [
      former
        ? h(
            "p",
            null,
            "Pipelines keep the credential that they were published with. To give one this, edit it to name the connection.",
          )
        : [
            field("Name", "id", {
              pattern: "[A-Za-z0-9_][A-Za-z0-9_\\-]*",
              maxlength: 63,
              title: "Letters, digits, _ and -",
            }),
            projects.length > 1 &&
              labelled("Project", select({ name: "project" }, projects, "default")),
            labelled(
              "System",
              select(
                { onchange },
                Object.fromEntries(connectors.map((id) => [id, CONNECTORS[id]])),
              ),
            ),
          ],
      details,
    ],
    async run({
      id = former?.id ?? "",
      project = former?.project ?? projects[0],
      address,
      password,
      key,
    }) {
      await call("PUT", path`/v1/connections/${id}`, {
        address: withPassword(address.trim(), password),
        key,
        project,
        is_new: !former,
      });
      onSaved?.(id);
      return `Saved ${id}`;
    },
  });
}

/** @param {Connection} connection */
function remove({ id }) {
  ask({
    title: `Remove ${id}?`,
    verb: "Remove",
    isHarmful: true,
    body: h("p", null, "Pipelines that use it go on, with their own copy of its credential."),
    run: () => call("DELETE", path`/v1/connections/${id}`).then(() => `Removed ${id}`),
  });
}

/** @returns {Page} */
export function connectionsPage() {
  /** @type {[Connection[], Project[]]} */
  let [connections, projects] = [[], []];
  const add = () => editConnection({ projects: projects.map(({ id }) => id) });
  return {
    title: "Connections",
    every: 10000,
    load: async () =>
      ([connections, projects] = await Promise.all([
        list("/v1/connections"),
        list("/v1/projects"),
      ])),
    view: () => [
      heading(
        "Connections",
        "Save an address once. The pipelines of its project can then use it without its password.",
        action("New connection", add, "primary"),
      ),
      accessNotice(),
      h(
        "section.card",
        null,
        connections.length === 0
          ? empty("No connections yet", [
              "For a file or a private network, the operator runs ",
              h("code", null, "tailrace connection add ID ADDRESS"),
              ".",
            ])
          : table(connections, [
              ["Name", (item) => item.id, "lead"],
              ["System", (item) => CONNECTORS[item.connector] ?? item.connector],
              ["Address", (item) => h("code", null, item.address)],
              ["Project", (item) => item.project],
              [
                "",
                (former) => [
                  former.connector in CONNECTORS &&
                    action("Replace", () => editConnection({ projects: [], former }), "small"),
                  action("Remove", () => remove(former), "small"),
                ],
                "tools",
              ],
            ]),
      ),
    ],
  };
}
