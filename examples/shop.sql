-- The tables that shop.py mirrors.

create table customers (
    id       integer primary key,
    name     text not null,
    credit   numeric(12, 2) default 0,
    referrer integer references customers
);

create table purchases (
    id       integer primary key,
    customer integer not null references customers,
    total    numeric(12, 2) not null,
    placed   timestamptz not null default now()
);

-- Otherwise an update comes without the old row, and without any long value that it left unchanged.
alter table customers replica identity full;
alter table purchases replica identity full;
