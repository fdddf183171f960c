CREATE TABLE IF NOT EXISTS subscriptions (
	id       text PRIMARY KEY,
	status   text NOT NULL,
	sequence integer NOT NULL,
	data     text NOT NULL -- Confirmo's subscription object, as JSON
) STRICT;

CREATE TABLE IF NOT EXISTS payments (
	subscription_id text NOT NULL,
	sequence        integer NOT NULL,
	payment_id      text NOT NULL,
	succeeded       integer NOT NULL,
	amount          text NOT NULL, -- digit for digit, or '' if Confirmo gave none
	PRIMARY KEY (subscription_id, sequence)
) STRICT;

-- Your application saves an order here before it asks 6MM to move any money.
CREATE TABLE IF NOT EXISTS orders (
	order_no    text PRIMARY KEY,
	-- IN and OUT are transfers. The others are funding orders.
	direction   text NOT NULL CHECK (direction IN ('IN', 'OUT',
		'PARTNER_TO_FUNDING', 'FUNDING_TO_PARTNER', 'FUNDING_TO_CONTRACT', 'CONTRACT_TO_FUNDING')),
	environment text NOT NULL CHECK (environment IN ('PRODUCTION', 'SIMULATED')),
	user_id     text NOT NULL,
	currency    text NOT NULL,
	units       integer NOT NULL CHECK (units > 0), -- of 0.00000001
	-- This program sets the rest.
	status      text NOT NULL DEFAULT 'PENDING',
	sixmm_id    text NOT NULL DEFAULT '',
	announced   integer NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX IF NOT EXISTS orders_to_announce ON orders (order_no) WHERE NOT announced AND direction NOT IN ('IN', 'OUT');

-- An entry moves its order's amount from one account of the user to another.
CREATE TABLE IF NOT EXISTS ledger (
	order_no text NOT NULL REFERENCES orders,
	entry    text NOT NULL CHECK (entry IN ('credit', 'undo')),
	debited  text NOT NULL,
	credited text NOT NULL,
	PRIMARY KEY (order_no, entry)
) STRICT;

CREATE VIEW IF NOT EXISTS balances AS
	SELECT environment, user_id, currency, account, sum(sign * units) AS units
	FROM orders JOIN (
		SELECT order_no, credited AS account, 1 AS sign FROM ledger
		UNION ALL SELECT order_no, debited, -1 FROM ledger
	) USING (order_no)
	GROUP BY environment, user_id, currency, account;

-- What a person must look at. `bridge events` finds the event.
CREATE TABLE IF NOT EXISTS reviews (
	event_id  text PRIMARY KEY,
	order_no  text NOT NULL,
	reason    text NOT NULL,
	opened_at text NOT NULL DEFAULT CURRENT_TIMESTAMP
) STRICT;

CREATE TABLE IF NOT EXISTS warnings (
	environment     text NOT NULL,
	notification_id text NOT NULL,
	user_id         text NOT NULL,
	type            text NOT NULL,
	severity        text NOT NULL,
	symbol          text NOT NULL, -- '' for the whole account
	risk_ratio      text NOT NULL,
	occurred_at     integer NOT NULL, -- Unix milliseconds
	PRIMARY KEY (environment, notification_id)
) STRICT;
