//! `table.dat`. What is not changed is encoded as the bytes that were read.

use std::path::Path;

use super::column::Column;
use super::decoder::Decoder;
use super::encoder::Encoder;
use super::record::{Record, Value};
use crate::Result;
use crate::kind::{Kind, Order};

pub(crate) const TABLE_FILE: &str = "table.dat";
/// More rows need a form of the file that is not read or written.
pub(crate) const MAX_ROWS: u64 = i32::MAX as u64;

pub(crate) enum TableFile {
    Plain(PlainFile),
    Reference(ReferenceFile),
    /// The paths of tables whose rows follow one another, and the subtables that are joined too.
    Concatenation {
        parts: Vec<String>,
        subtables: Vec<String>,
    },
}

/// A table that holds its own cells.
#[derive(Clone, Debug)]
pub(crate) struct PlainFile {
    /// It may be out of date: the lock file has the true count.
    pub rows: u64,
    pub order: Order,
    pub keywords: Record,
    /// The encoded name, version, comment and keywords.
    heading: Vec<u8>,
    /// Those that only casacore sees.
    pub private_keywords: Record,
    pub columns: Vec<BoundColumn>,
    pub next_manager: u32,
    pub managers: Vec<Manager>,
}

/// A column, and the number of its storage manager.
#[derive(Clone, Debug)]
pub(crate) struct BoundColumn {
    pub column: Column,
    pub manager: u32,
    description: Vec<u8>,
    /// Its name when the manager took it.
    first_name: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(crate) struct Manager {
    pub class: String,
    pub number: u32,
    /// What it keeps in `table.dat`.
    pub private: Vec<u8>,
}

/// A table that selects rows and columns of another.
#[derive(Clone, Debug)]
pub(crate) struct ReferenceFile {
    pub parent: String,
    /// The name of each column here and in the parent.
    pub names: Vec<[String; 2]>,
    pub parent_rows: u64,
    is_ordered: bool,
    pub rows: Vec<u64>,
    order: Order,
}

impl TableFile {
    pub fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let mut file = Decoder::new(bytes, Order::Big, path);
        let (version, mut body) = file.outermost()?.object("Table", 1..=3)?;
        let rows = body.size(version == 3)?;
        let order = [Order::Big, Order::Little][usize::from(body.u32()? == 1)];
        match &body.string()?[..] {
            "PlainTable" if version > 1 => PlainFile::decode(body, rows, order).map(Self::Plain),
            "RefTable" => ReferenceFile::decode(body, order).map(Self::Reference),
            "ConcatTable" => {
                let (_, mut body) = body.object("ConcatTable", 0..=0)?;
                Ok(Self::Concatenation {
                    parts: body.counted(Decoder::string)?,
                    subtables: body.block(Decoder::string)?,
                })
            }
            class => Err(body.unsupported(format!("it is a {class} of version {version}"))),
        }
    }
}

fn encode_table(rows: u64, order: Order, class: &str, rest: impl FnOnce(&mut Encoder)) -> Vec<u8> {
    Encoder::outermost(Order::Big, "Table", 2, |body| {
        body.u32(rows as u32).u32((order == Order::Little).into());
        rest(body.string(class))
    })
}

impl PlainFile {
    /// A table with no columns.
    pub fn new(rows: u64, keywords: Record) -> Self {
        let mut heading = Encoder::new(Order::Big);
        keywords.encode(heading.string("").string("").string(""), "TableRecord");
        Self {
            rows,
            order: Order::NATIVE,
            keywords,
            heading: heading.bytes,
            private_keywords: Record::default(),
            columns: Vec::new(),
            next_manager: 0,
            managers: Vec::new(),
        }
    }

    fn decode(mut body: Decoder, rows: u64, order: Order) -> Result<Self> {
        let (_, mut description) = body.object("TableDesc", 2..=2)?;
        let (keywords, heading) = description.with_bytes(|heading| {
            heading.list(3, Decoder::bytes)?;
            Record::decode(heading)
        })?;
        let private_keywords = Record::decode(&mut description)?;
        let columns = description.counted(|columns| columns.with_bytes(Column::decode))?;

        match body.i32()? {
            -2 => {}
            -3 => {
                let form =
                    "it is one container file (table.mf or table.mfh5), or has over 2³¹ rows";
                return Err(body.unsupported(form));
            }
            _ => return Err(body.damaged("its list of storage managers is of no known form")),
        }
        let (_rows, next_manager) = (body.u32()?, body.u32()?);
        let managers = body.counted(|body| Ok((body.string()?, body.u32()?)))?;
        let bind = |(mut column, description): (Column, &[u8])| {
            if body.u32()? != 2 {
                return Err(body.damaged(format!("the column {} has no manager", column.name)));
            }
            let (first_name, _version, manager) = (body.bytes()?, body.u32()?, body.u32()?);
            if !column.is_scalar() && body.bool()? {
                column.shape = Some(body.shape()?);
            }
            Ok(BoundColumn {
                column,
                manager,
                description: description.to_vec(),
                first_name: first_name.to_vec(),
            })
        };
        let columns = columns.into_iter().map(bind).collect::<Result<_>>()?;
        let manager = |(class, number)| {
            Ok(Manager {
                class,
                number,
                private: body.bytes()?.to_vec(),
            })
        };
        Ok(Self {
            rows,
            order,
            keywords,
            heading: heading.to_vec(),
            private_keywords,
            columns,
            next_manager,
            managers: managers.into_iter().map(manager).collect::<Result<_>>()?,
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        encode_table(self.rows, self.order, "PlainTable", |body| {
            body.object("TableDesc", 2, |body| {
                (self.private_keywords).encode(body.raw(&self.heading), "TableRecord");
                body.count(self.columns.len());
                for bound in &self.columns {
                    body.raw(&bound.description);
                }
            });
            body.i32(-2).u32(self.rows as u32).u32(self.next_manager);
            body.count(self.managers.len());
            for manager in &self.managers {
                body.string(&manager.class).u32(manager.number);
            }
            for bound in &self.columns {
                body.u32(2).string(&bound.first_name);
                body.u32(1).u32(bound.manager);
                match &bound.column.shape {
                    _ if bound.column.is_scalar() => {}
                    Some(shape) => _ = body.bool(true).shape(shape),
                    None => _ = body.bool(false),
                }
            }
            for manager in &self.managers {
                body.string(&manager.private);
            }
        })
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        (self.columns.iter()).position(|bound| bound.column.name == column)
    }

    /// The columns of a manager, in its order.
    pub fn columns_of(&self, manager: u32) -> impl Iterator<Item = &Column> {
        let its = (self.columns.iter()).filter(move |bound| bound.manager == manager);
        its.map(|bound| &bound.column)
    }

    /// Adds a manager that has no columns yet, and returns its number.
    pub fn add_manager(&mut self, class: &str, private: Vec<u8>) -> u32 {
        let taken = self.managers.iter().map(|manager| manager.number);
        let number = taken.fold(self.next_manager, |next, its| {
            next.max(its.saturating_add(1))
        });
        self.next_manager = number.saturating_add(1);
        self.managers.push(Manager {
            class: class.to_owned(),
            number,
            private,
        });
        number
    }

    /// Gives a column to the newest manager. It takes the place of any column of that name.
    pub fn bind(&mut self, column: Column) {
        let manager = self.managers.last().expect("a manager has been added");
        let mut description = Encoder::new(Order::Big);
        column.encode(&mut description, &manager.class);
        let bound = BoundColumn {
            manager: manager.number,
            description: description.bytes,
            first_name: column.name.clone().into(),
            column,
        };
        match self.position(&bound.column.name) {
            Some(index) => self.columns[index] = bound,
            None => self.columns.push(bound),
        }
    }
}

impl ReferenceFile {
    fn decode(mut body: Decoder, order: Order) -> Result<Self> {
        let (version, mut body) = body.object("RefTable", 1..=3)?;
        let parent = body.string()?;
        let (_, mut map) = body.object("SimpleOrderedMap", 1..=1)?;
        let (_default, count, _step) = (map.bytes()?, map.u32()?, map.u32()?);
        let mut names = map.list(count.into(), |map| Ok([map.string()?, map.string()?]))?;
        if version > 1 {
            let listed = Value::decode_array(&mut body, Kind::Text)?;
            names.sort_by_cached_key(|[own, _]| listed.texts().iter().position(|its| its == own));
        }
        let is_wide = version > 2;
        let (parent_rows, is_ordered) = (body.size(is_wide)?, body.bool()?);
        let count = body.size(is_wide)?;
        Ok(Self {
            parent,
            names,
            parent_rows,
            is_ordered,
            rows: body.list(count, |body| body.size(is_wide))?,
            order,
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut sorted = self.names.clone();
        sorted.sort();
        let listed = Vec::from_iter(self.names.iter().map(|[own, _]| &own[..]));
        encode_table(self.rows.len() as u64, self.order, "RefTable", |body| {
            body.object("RefTable", 2, |body| {
                (body.string(&self.parent)).object("SimpleOrderedMap", 1, |map| {
                    map.string("").count(sorted.len()).u32(1);
                    (sorted.as_flattened().iter()).for_each(|name| _ = map.string(name));
                });
                Value::list(&listed).encode(body);
                body.u32(self.parent_rows as u32).bool(self.is_ordered);
                body.count(self.rows.len());
                self.rows.iter().for_each(|&row| _ = body.u32(row as u32));
            });
        })
    }
}
