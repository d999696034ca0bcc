//! Flat records, which have the same fields as JSON and as CSV. Fields may be added, but never renamed or removed.

use std::borrow::Cow;

use serde::Serialize;

use crate::store::csv_file::escape_formula;

pub trait Record: Serialize {
    fn columns() -> Vec<&'static str>;

    /// One for each column, safe to open in a spreadsheet.
    fn cells(&self) -> Vec<Cow<'_, str>>;
}

/// A value that can be a field of a record.
pub trait CsvCell {
    fn cell(&self) -> Cow<'_, str>;
}

macro_rules! text_cells {
    ($($kind:ty),*) => {$(
        impl CsvCell for $kind {
            fn cell(&self) -> Cow<'_, str> {
                escape_formula(self)
            }
        }
    )*};
}
text_cells!(&str, String, Cow<'_, str>);

macro_rules! number_cells {
    ($($kind:ty),*) => {$(
        impl CsvCell for $kind {
            fn cell(&self) -> Cow<'_, str> {
                Cow::Owned(self.to_string())
            }
        }
    )*};
}
number_cells!(u16, u32, i32, u64, usize, bool);

impl<T: CsvCell> CsvCell for Option<T> {
    fn cell(&self) -> Cow<'_, str> {
        self.as_ref().map(CsvCell::cell).unwrap_or_default()
    }
}

impl CsvCell for Vec<&str> {
    fn cell(&self) -> Cow<'_, str> {
        Cow::Owned(escape_formula(&self.join(", ")).into_owned())
    }
}

/// Declares a struct and makes it a [`Record`]. With `extends`, its fields follow those of another record.
macro_rules! record {
    (
        $name:ident<$life:lifetime> $(extends $base:ident: $base_kind:ident)? {
            $($(#[$about:meta])* $field:ident: $kind:ty,)*
        }
    ) => {
        #[derive(serde::Serialize, schemars::JsonSchema)]
        pub struct $name<$life> {
            $(#[serde(flatten)] $base: $base_kind<$life>,)?
            $($(#[$about])* $field: $kind,)*
        }

        impl $crate::commands::record::Record for $name<'_> {
            fn columns() -> Vec<&'static str> {
                let own = vec![$(stringify!($field)),*];
                [$(<$base_kind as $crate::commands::record::Record>::columns(),)? own].concat()
            }

            fn cells(&self) -> Vec<std::borrow::Cow<'_, str>> {
                let own = [$($crate::commands::record::CsvCell::cell(&self.$field)),*];
                std::iter::empty()$(.chain($crate::commands::record::Record::cells(&self.$base)))?.chain(own).collect()
            }
        }
    };
}
pub(super) use record;
