package plan

// List is the clients whom a list's entries name.
type List struct {
	Name    string  `json:"name"`
	Batches []Batch `json:"batches"`
	// Contacts are what the entries other than ids are matched against.
	Contacts []Contacts `json:"contacts"`
}

// Batch is an immutable group of a list's entries.
type Batch struct {
	ID int64 `json:"id"`
	// Stored counts its entries by form.
	Stored map[Form]int64 `json:"stored"`
}

// Form is how an entry is stored: as a client id, or as one of the hashes of a contact.
type Form string

// The forms.
const (
	AsID     Form = "id"
	AsMD5    Form = "md5"
	AsSHA256 Form = "sha256"
	AsSHA512 Form = "sha512"
)

// HashForms are the forms of contacts.
var HashForms = []Form{AsSHA256, AsMD5, AsSHA512}

// Contacts are a source's columns of phones and of e-mail addresses. One may be nil.
type Contacts struct {
	Source  Source  `json:"source"`
	Phone   *Column `json:"phone,omitempty"`
	Email   *Column `json:"email,omitempty"`
	Country string  `json:"country,omitempty"`
}

// SelectAllRows returns all the rows of the source.
func (c *Contacts) SelectAllRows() RowFilter { return RowFilter{Source: c.Source, Window: Always} }

// AppendReads appends the reads of the contact columns.
func (c *Contacts) AppendReads(reads []Read) []Read {
	reads = c.SelectAllRows().AppendReads(reads, c.Phone)
	if last := &reads[len(reads)-1]; c.Email != nil {
		last.Columns = append(last.Columns, *c.Email)
	}
	return reads
}
