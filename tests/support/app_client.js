// Run operations of apps through the JavaScript client. The input lists jobs as JSON, and the output has, for each, an
// error or an empty text. app_operations.py has the same operations for nats-py, and describes the data.
const fs = require("fs");
const { setTimeout: sleep } = require("timers/promises");
const { connect, credsAuthenticator, nkeyAuthenticator } = require("@nats-io/transport-node");
const { jetstream, jetstreamManager } = require("@nats-io/jetstream");
const { Kvm } = require("@nats-io/kv");
const { Objm } = require("@nats-io/obj");
const { Svcm } = require("@nats-io/services");

const LOAD = 400;
const SIZE = 16 * 1024;

function expect(found, wanted) {
  if (JSON.stringify(found) !== JSON.stringify(wanted)) throw new Error(`expected ${wanted}, but found ${found}`);
}

async function take(messages, count, each = () => {}) {
  const seen = new Set();
  for await (const message of messages) {
    await each(message);
    seen.add(message.seq ?? message.revision ?? message);
    if (seen.size === count) break;
  }
  expect(seen.size, count);
}

async function readInOrder(js, options, count) {
  await take(await (await js.consumers.get("EVENTS", options)).consume(), count);
}

async function readKeys(bucket, pattern, count) {
  expect((await bucket.get("eu.0")).value.length, SIZE);
  await take(await bucket.watch({ key: pattern }), count);
  await take(await bucket.keys(pattern), count);
  await take(await bucket.history({ key: "eu.0" }), 1);
}

const operations = {
  async publish({ js, name }) {
    for (let number = 0; number < 5; number++) expect((await js.publish(`orders.${name}`, "x")).stream, "ORDERS");
  },
  async pull({ js, name }) {
    const consumer = await js.consumers.get("EVENTS", name);
    await take(await consumer.fetch({ max_messages: 1 }), 1, (message) => message.nak());
    await take(await consumer.consume({ max_messages: 50 }), LOAD, (message) => message.ack());
  },
  async push({ js, name }) {
    await take(await (await js.consumers.getPushConsumer("EVENTS", name)).consume(), LOAD, (message) => message.ack());
  },
  async read_stream({ nc, js, options }) {
    await readInOrder(js, {}, LOAD);
    await readInOrder(js, { filter_subjects: "events.eu.>" }, LOAD);
    await readInOrder(js, { filter_subjects: ["events.eu.>", "events.us.>"] }, LOAD);
    const manager = await jetstreamManager(nc, options);
    expect((await manager.direct.getMessage("EVENTS", { last_by_subj: "events.eu.0" })).seq, LOAD);
    expect((await manager.direct.getMessage("EVENTS", { seq: 2 })).seq, 2);
    expect((await manager.streams.getMessage("EVENTS", { seq: 3 })).seq, 3);
  },
  async read_some_subjects({ nc, js, options }) {
    await readInOrder(js, { filter_subjects: "events.eu.>" }, LOAD);
    const manager = await jetstreamManager(nc, options);
    expect((await manager.direct.getMessage("EVENTS", { last_by_subj: "events.eu.0" })).seq, LOAD);
  },
  async read_keys({ js }) {
    const opened = await new Kvm(js).open("prices");
    await readKeys(opened, ">", LOAD + 1);
    await take(await opened.watch({ key: ["eu.>", "us.>"] }), LOAD + 1);
    const created = await new Kvm(js).create("prices");
    expect((await created.get("eu.0")).revision, 1);
    expect((await created.get("eu.0", { revision: 1 })).revision, 1);
  },
  async read_some_keys({ js }) {
    await readKeys(await new Kvm(js).create("prices"), "eu.>", LOAD);
    await readKeys(await new Kvm(js).open("prices", { allow_direct: true }), "eu.>", LOAD);
  },
  async write_keys({ js, name }) {
    const bucket = await new Kvm(js).create("notes");
    await bucket.update(name, "second", await bucket.put(name, "first"));
    await bucket.delete(name);
    await bucket.create(name, "third");
    expect((await bucket.get(name)).string(), "third");
    await bucket.purge(name);
  },
  async read_objects({ js }) {
    const store = await new Objm(js).open("files");
    expect((await store.getBlob("large")).length, LOAD * SIZE);
    expect((await store.list()).map((info) => info.name), ["large"]);
  },
  async write_objects({ js, name }) {
    const store = await new Objm(js).open("uploads");
    await store.putBlob({ name }, new Uint8Array(300000));
    await store.putBlob({ name }, new Uint8Array(200000));
    expect((await store.getBlob(name)).length, 200000);
    await store.delete(name);
  },
  async call({ nc }) {
    expect((await nc.request("stock.count", "", { timeout: 5000 })).string(), "7");
    for (const verb of ["ping", "info", "stats"]) {
      const client = new Svcm(nc).client({ strategy: "count", maxMessages: 1, maxWait: 5000 });
      let id;
      await take(await client[verb]("stock"), 1, (answer) => (id = answer.id));
      await take(await client[verb]("stock", id), 1);
    }
  },
  async serve({ nc, name, caller }) {
    const service = await new Svcm(nc).add({ name, version: "1.0.0" });
    service.addEndpoint("ask", { subject: `${name}.ask`, handler: (_error, message) => message.respond("7") });
    await nc.flush();
    const other = await open(caller);
    try {
      expect((await other.request(`${name}.ask`, "", { timeout: 3000 })).string(), "7");
      for (const verb of ["PING", "INFO", "STATS"]) {
        for (const subject of [`$SRV.${verb}.${name}`, `$SRV.${verb}.${name}.${service.info().id}`]) {
          expect((await other.request(subject, "", { timeout: 3000 })).json().name, name);
        }
        let heard = false;
        for await (const answer of await other.requestMany(`$SRV.${verb}`, "", { maxWait: 3000 })) {
          if ((heard = answer.json().name === name)) break;
        }
        expect(heard, true);
      }
    } finally {
      await other.close();
    }
  },
};

// The other jobs can keep this process busy for longer than the server waits for a login.
async function open(context) {
  for (let attempts = 0; attempts < 5; attempts++) {
    try {
      const nc = await Promise.race([logIn(context), sleep(30000)]);
      if (nc) return nc;
    } catch (error) {
      if (!/Authentication Timeout|^TimeoutError/.test(String(error))) throw error;
    }
  }
  throw new Error("no login succeeded in time");
}

function logIn({ url, user, password, creds, nkey, inbox_prefix }) {
  const authenticator = (creds && credsAuthenticator(fs.readFileSync(creds))) || (nkey && nkeyAuthenticator(fs.readFileSync(nkey)));
  return connect({ servers: url.split(","), user, pass: password, authenticator, inboxPrefix: inbox_prefix });
}

async function attempt({ operation, name, context, api_prefix, caller, seconds }) {
  const nc = await open(context);
  const options = { apiPrefix: api_prefix, timeout: seconds * 1000 };
  let timer;
  const late = new Promise((_resolve, reject) => (timer = setTimeout(reject, seconds * 1000, new Error("no end"))));
  try {
    await Promise.race([operations[operation]({ nc, js: jetstream(nc, options), options, name, caller }), late]);
    await nc.flush();
    return "";
  } catch (error) {
    return String(error);
  } finally {
    clearTimeout(timer);
    await Promise.race([nc.close(), sleep(30000)]);
  }
}

async function main(jobs) {
  const results = [];
  let next = 0;
  const work = async () => {
    for (let index; (index = next++) < jobs.length; ) results[index] = await attempt(jobs[index]);
  };
  await Promise.all(Array.from({ length: 8 }, work));
  fs.writeFileSync(1, JSON.stringify(results));
  process.exit(0);
}

// A denied subject also rejects promises inside the library that nobody waits for.
process.on("unhandledRejection", () => {});
// The process ends by itself only if `main` has failed.
process.exitCode = 1;
main(JSON.parse(fs.readFileSync(0, "utf8"))).catch(console.error);
