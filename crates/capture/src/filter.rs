//! tcpdump expressions, compiled and run by libpcap. It is loaded on first use, so nothing else
//! needs it installed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::sync::LazyLock;
use std::{io, ptr, slice};

use libloading::Library;

use crate::limits::MAX_RECORD_BYTES;
use crate::{Error, Frame, link_type};

const LIBRARY_NAMES: [&str; 4] = ["libpcap.so.1", "libpcap.so.0.8", "libpcap.so", "libpcap.dylib"];
const PCAP_ERRBUF_SIZE: usize = 256;
const PCAP_NETMASK_UNKNOWN: u32 = u32::MAX;

/// Between them these accept every keyword, so an expression that suits none is wrong.
const TRIAL_LINK_TYPES: [u32; 4] =
    [link_type::ETHERNET, link_type::LINUX_SLL, link_type::RADIOTAP, link_type::PFLOG];

static LIBPCAP: LazyLock<Option<Libpcap>> =
    LazyLock::new(|| LIBRARY_NAMES.into_iter().find_map(|name| Libpcap::load(name).ok()));

/// Selects frames as `tcpdump -r FILE EXPRESSION` would.
pub struct Filter {
    libpcap: &'static Libpcap,
    expression: CString,
    programs: BTreeMap<u32, Vec<Instruction>>,
}

impl Filter {
    pub fn new(expression: &str) -> Result<Self, Error> {
        let libpcap = LIBPCAP.as_ref().ok_or(Error::LibpcapMissing)?;
        let expression = CString::new(expression)
            .map_err(|_| Error::Filter("it holds a NUL character".into()))?;
        let trial = |link_type| libpcap.compile(&expression, link_type);
        let [usual, others @ ..] = TRIAL_LINK_TYPES;
        if let Err(error) = trial(usual)
            && others.into_iter().all(|link_type| trial(link_type).is_err())
        {
            return Err(error);
        }
        Ok(Self { libpcap, expression, programs: BTreeMap::new() })
    }

    /// Fails if the expression makes no sense on the frame's link, as `ether host` on raw IP.
    pub fn matches(&mut self, frame: &Frame<'_>) -> Result<bool, Error> {
        if frame.link_type == link_type::NOT_A_PACKET {
            return Ok(false);
        }
        let program = match self.programs.entry(frame.link_type) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(self.libpcap.compile(&self.expression, frame.link_type)?)
            }
        };
        Ok(self.libpcap.run(program, frame))
    }
}

/// `struct bpf_insn`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Instruction {
    code: u16,
    jumps: [u8; 2],
    operand: u32,
}

/// `struct bpf_program`.
#[repr(C)]
struct Program {
    length: c_uint,
    instructions: *const Instruction,
}

/// `struct pcap_pkthdr`.
#[repr(C)]
struct PacketHeader {
    time: [c_long; 2],
    captured_bytes: u32,
    wire_bytes: u32,
}

type Handle = *mut c_void;

unsafe extern "C" {
    fn fmemopen(buffer: *mut c_void, size: usize, mode: *const c_char) -> *mut c_void;
    fn fclose(stream: *mut c_void) -> c_int;
}

struct Libpcap {
    fopen_offline: unsafe extern "C" fn(*mut c_void, *mut c_char) -> Handle,
    compile: unsafe extern "C" fn(Handle, *mut Program, *const c_char, c_int, u32) -> c_int,
    geterr: unsafe extern "C" fn(Handle) -> *const c_char,
    freecode: unsafe extern "C" fn(*mut Program),
    close: unsafe extern "C" fn(Handle),
    offline_filter: unsafe extern "C" fn(*const Program, *const PacketHeader, *const u8) -> c_int,
    _library: Library,
}

impl Libpcap {
    fn load(name: &str) -> Result<Self, libloading::Error> {
        // SAFETY: the signatures are those of pcap.h, and the library outlives the pointers.
        unsafe {
            let library = Library::new(name)?;
            Ok(Self {
                fopen_offline: *library.get("pcap_fopen_offline")?,
                compile: *library.get("pcap_compile")?,
                geterr: *library.get("pcap_geterr")?,
                freecode: *library.get("pcap_freecode")?,
                close: *library.get("pcap_close")?,
                offline_filter: *library.get("pcap_offline_filter")?,
                _library: library,
            })
        }
    }

    /// Compiles against an empty capture held in memory. Unlike `pcap_open_dead`, that takes the
    /// link type numbers of files, and gives code that suits captures from any system.
    fn compile(&self, expression: &CStr, link_type: u32) -> Result<Vec<Instruction>, Error> {
        let version = u32::from_ne_bytes(if cfg!(target_endian = "little") {
            [2, 0, 4, 0]
        } else {
            [0, 2, 0, 4]
        });
        let mut file = [0xa1b2_c3d4, version, 0, 0, MAX_RECORD_BYTES as u32, link_type];
        let mut message = [0; PCAP_ERRBUF_SIZE];
        let mut program = Program { length: 0, instructions: ptr::null() };
        // SAFETY: `file` outlives the stream, which is closed once, by us or with the handle.
        // Messages and instructions are copied before libpcap frees them.
        unsafe {
            let complaint = |text| Error::Filter(CStr::from_ptr(text).to_string_lossy().into());
            let stream = fmemopen(file.as_mut_ptr().cast(), size_of_val(&file), c"r".as_ptr());
            if stream.is_null() {
                return Err(Error::Io(io::Error::last_os_error()));
            }
            let handle = (self.fopen_offline)(stream, message.as_mut_ptr());
            if handle.is_null() {
                fclose(stream);
                return Err(complaint(message.as_ptr()));
            }
            let text = expression.as_ptr();
            let result = match (self.compile)(handle, &mut program, text, 1, PCAP_NETMASK_UNKNOWN) {
                0 => Ok(slice::from_raw_parts(program.instructions, program.length as _).to_vec()),
                _ => Err(complaint((self.geterr)(handle))),
            };
            (self.freecode)(&mut program);
            (self.close)(handle);
            result
        }
    }

    fn run(&self, instructions: &[Instruction], frame: &Frame<'_>) -> bool {
        let program =
            Program { length: instructions.len() as c_uint, instructions: instructions.as_ptr() };
        let (captured_bytes, wire_bytes) = (frame.data.len() as u32, frame.wire_bytes);
        let header = PacketHeader { time: [0; 2], captured_bytes, wire_bytes };
        // SAFETY: libpcap made the program, and it reads no further than `captured_bytes`.
        unsafe { (self.offline_filter)(&program, &header, frame.data.as_ptr()) != 0 }
    }
}
