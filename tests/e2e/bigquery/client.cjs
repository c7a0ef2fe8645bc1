// Uses a stand-in through Google's own client, and prints what it saw as JSON.
// Usage: node client.cjs URL KEY_FILE DATASET
"use strict";
const net = require("net");
const [endpoint, keyFile, datasetId] = process.argv.slice(2);

// Whatever address the client has built in, it reaches the stand-in or nothing.
const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...given) {
  const { host, port } = Array.isArray(given[0]) ? given[0][0] : given[0];
  if (`http://${host}:${port}` !== endpoint) throw new Error(`refusing to connect to ${host}`);
  return connect.apply(this, given);
};

const { BigQuery } = require("@google-cloud/bigquery");
const { JWT } = require("google-auth-library");

function clientWith(key) {
  const authClient = new JWT({
    email: key.client_email,
    key: key.private_key,
    keyId: key.private_key_id,
    scopes: ["https://www.googleapis.com/auth/bigquery"],
  });
  authClient.transporter.interceptors.request.add({
    resolved: (request) => Object.assign(request, { url: new URL(`${endpoint}/token`) }),
  });
  return new BigQuery({ projectId: key.project_id, apiEndpoint: endpoint, authClient });
}

async function failure(promise) {
  try {
    await promise;
  } catch (error) {
    if (error.name === "PartialFailureError")
      return error.errors.map((row) => row.errors[0].reason);
    return error.errors ? [error.code, error.errors[0].reason] : error.message;
  }
  return "no failure";
}

// The client gives most types in classes of its own.
function plain(value) {
  if (typeof value !== "object") return value;
  return Buffer.isBuffer(value) ? value.toString("hex") : (value.value ?? value.toFixed());
}

function plainRow(row) {
  const present = Object.entries(row).filter(([, value]) => value !== null);
  return Object.fromEntries(present.map(([name, value]) => [name, plain(value)]));
}

async function main() {
  const key = require(keyFile);
  const bigquery = clientWith(key);
  const dataset = bigquery.dataset(datasetId);
  const seen = { location: (await dataset.getMetadata())[0].location };
  const types = "INT64 FLOAT64 NUMERIC BIGNUMERIC BOOL STRING BYTES DATE TIME DATETIME TIMESTAMP";
  const schema = types.split(" ").map((type) => ({ name: `a_${type.toLowerCase()}`, type }));
  const [table] = await dataset.createTable("t", { schema, clustering: { fields: ["a_int64"] } });
  seen.again = await failure(dataset.createTable("t", { schema }));

  await table.insert([
    {
      a_int64: "9007199254740993",
      a_float64: 1.5e-30,
      a_numeric: "-12.50",
      a_bignumeric: "340282366920938463463374607431768211455",
      a_bool: true,
      a_string: 'é\n"',
      a_bytes: Buffer.from([0, 255]),
      a_date: BigQuery.date("0001-01-01"),
      a_time: BigQuery.time("23:59:59.999999"),
      a_datetime: BigQuery.datetime("2024-02-29 10:00:00.5"),
      a_timestamp: new Date("2024-02-29T10:00:00.123Z"),
    },
    { a_int64: 2 },
  ]);
  seen.invalid = await failure(table.insert([{ a_int64: 3 }, { a_date: "10000-01-01" }]));
  seen.unknown = await failure(table.insert([{ extra: 1 }]));

  const [before] = await table.getMetadata();
  const [after] = await table.setMetadata({
    schema: [...before.schema.fields, { name: "extra", type: "INT64" }],
  });
  seen.types = after.schema.fields.map((field) => field.type);
  seen.dropping = await failure(table.setMetadata({ schema: after.schema.fields.slice(1) }));
  await table.insert([{ a_int64: 4, extra: 5 }]);

  seen.rows = [];
  for (let page = {}; page;) {
    const options = { ...page, wrapIntegers: true, autoPaginate: false };
    const [rows, next] = await dataset.table("t").getRows(options);
    seen.rows.push(...rows.map(plainRow));
    page = next;
  }

  const query = `SELECT a_int64 FROM \`${key.project_id}.${datasetId}.t\``;
  const [view] = await dataset.createTable("v", { view: { query, useLegacySql: false } });
  seen.view = view.metadata.type;
  seen.listingAView = await failure(view.getRows());
  seen.job = await failure(bigquery.createQueryJob(query));
  seen.missing = await failure(bigquery.dataset("absent").getMetadata());
  const stranger = clientWith({ ...key, private_key: key.another_private_key });
  seen.stranger = await failure(stranger.dataset(datasetId).getMetadata());
  console.log(JSON.stringify(seen));
}

main();
