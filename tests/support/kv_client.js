// Use a bucket through @nats-io/kv. The argument is a JSON request, and the output says what each call gave.
const { connect } = require("@nats-io/transport-node");
const { Kvm } = require("@nats-io/kv");

async function main({ url, user, pass, bucket, get, put, remove, inboxPrefix }) {
  const connection = await connect({ servers: url, user, pass, inboxPrefix });
  const buckets = new Kvm(connection);
  const count = async (store) => (await Promise.all(get.map((key) => store.get(key)))).filter(Boolean).length;
  // `create` reads the config of a bucket that exists, and follows a mirror to its origin's name. `open` does neither.
  const store = await buckets.create(bucket);
  const found = await count(store);
  const opened = await count(await buckets.open(bucket));
  const wrote = await store.put(put, "from js").then(() => true, () => false);
  if (remove) await store.delete(remove);
  console.log(JSON.stringify({ found, opened, wrote }));
  await connection.close();
}

main(JSON.parse(process.argv[2]));
